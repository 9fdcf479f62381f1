"""A generator's folder: JSON and safetensors, which load with neither pickle, Ray nor MLflow."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from dialaug.corpus.storage import FORMAT_VERSION, read_versioned, write_json
from dialaug.errors import InputError
from dialaug.models.generator import Generator
from dialaug.settings import NetworkSettings, TextSettings
from dialaug.text.vocabulary import Vocabulary

CONFIG, WEIGHTS, TOKENIZER = "config.json", "model.safetensors", "tokenizer.json"
HISTORY, TRAINED_ON = "history.json", "trained_on.npy"
FILES = (CONFIG, WEIGHTS, TOKENIZER, HISTORY, TRAINED_ON)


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
        weights = {name: value.detach().cpu().clone() for name, value in self.generator.named_parameters()}
        save_file(weights, folder / WEIGHTS)
        self.vocabulary.save(folder / TOKENIZER)
        write_json(folder / CONFIG, {"format_version": FORMAT_VERSION, "settings": self.settings})

    @classmethod
    def load(cls, folder: Path) -> "StoredGenerator":
        config = read_versioned(folder / CONFIG)
        try:
            settings = config["settings"]
            vocabulary = Vocabulary.load(folder / TOKENIZER)
            generator = Generator(len(vocabulary), NetworkSettings(**settings["network"]))
            weights = load_file(folder / WEIGHTS)
            for name, parameter in generator.named_parameters():
                parameter.data = weights[name].view_as(parameter)
        except (KeyError, OSError, RuntimeError, SafetensorError, TypeError) as error:
            raise InputError(f"{folder} is not a whole dialaug generator: {error}") from None
        return cls(generator.eval(), vocabulary, settings)


def digest(folder: Path) -> str:
    """Tells one trained generator from another, wherever it lies."""
    with (folder / WEIGHTS).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
