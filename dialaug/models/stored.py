"""A generator's folder: JSON and safetensors, which load with neither pickle, Ray nor MLflow."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from dialaug.corpus.run_folder import RunFolder
from dialaug.corpus.storage import FORMAT_VERSION, Place, fetched, read_versioned, write_json
from dialaug.errors import InputError, blame
from dialaug.models import base
from dialaug.models.generator import Generator
from dialaug.models.pretrained import PretrainedNetwork
from dialaug.settings import NetworkSettings, TextSettings
from dialaug.text.vocabulary import Vocabulary

CONFIG, WEIGHTS, TOKENIZER = "config.json", "model.safetensors", "tokenizer.json"
HISTORY, TRAINED_ON, RARE = "history.json", "trained_on.npy", "rare.npy"
FILES = (CONFIG, WEIGHTS, TOKENIZER, HISTORY, TRAINED_ON)
_BASE = "base"  # in transformers' own format, which that library keeps readable


@dataclass(frozen=True)
class StoredGenerator:
    generator: Generator
    vocabulary: Vocabulary
    settings: dict[str, Any]
    """How it was made, nested as in a run's config.yaml."""

    @property
    def text(self) -> TextSettings:
        return TextSettings(**self.settings["text"])

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        # Tied weights are one parameter, so they are stored once.
        save_tensors({name: p.detach().cpu().clone() for name, p in _own(self.generator).items()}, folder / WEIGHTS)
        if isinstance(network := self.generator.networks[0], PretrainedNetwork):
            for parameter in network.pretrained():  # after training they are views of one vector
                parameter.data = parameter.data.clone()
            base.save_body(network.base, folder / _BASE)
        self.vocabulary.save(folder / TOKENIZER)
        write_json(folder / CONFIG, {"format_version": FORMAT_VERSION, "settings": self.settings})

    @classmethod
    def load(cls, place: Place) -> "StoredGenerator":
        config, vocabulary = read_versioned(place / CONFIG), Vocabulary.load(place / TOKENIZER)
        try:
            settings = config["settings"]
            network = NetworkSettings(**settings["network"])
            with fetched(place) as folder:
                if settings.get("base_model"):
                    columns = base.columns_of(vocabulary, TextSettings(**settings["text"]))
                    body = base.load_body(folder / _BASE)
                    generator = Generator([PretrainedNetwork(body, len(vocabulary), columns, network)])
                else:
                    generator = Generator.recurrent(len(vocabulary), network)
                weights = load_file(folder / WEIGHTS)
            for name, parameter in _own(generator).items():
                parameter.data = weights[name].view_as(parameter)
        except (KeyError, OSError, RuntimeError, SafetensorError, TypeError, ValueError) as error:
            raise blame(error, f"{place} is not a whole dialaug generator: {error}") from None
        return cls(generator.eval(), vocabulary, settings)


def _own(generator: Generator) -> dict[str, nn.Parameter]:
    return {name: value for name, value in generator.named_parameters() if name.split(".")[1] != _BASE}


def save_tensors(tensors: dict[str, Tensor], path: Path, notes: dict[str, str] | None = None) -> None:
    try:
        save_file(tensors, path, notes)
    except SafetensorError as error:  # which is how it tells of a full disk
        raise OSError(str(error)) from None


def folder_in(place: Place) -> Place:
    """The generator's folder, from a run's or its own."""
    folder = RunFolder(place).generator if RunFolder(place).generator.is_dir() else place
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise InputError(f"{place} is neither a trained run nor its generator folder: no {missing[0]}.")
    return folder


def digest(folder: Place) -> str:
    """Tells one trained generator from another, wherever it lies."""
    with fetched(folder / WEIGHTS) as weights, weights.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
