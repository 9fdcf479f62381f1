"""Hugging Face models: find one, check it, and make it the decoder of a new network.

Weights come from safetensors alone, and no code of the
model's own is run. Shapes: V vocabulary, K columns, H state width, T tokens.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from dialaug.errors import InputError
from dialaug.models.pretrained import PretrainedNetwork
from dialaug.models.speedups import with_quick_gelu
from dialaug.settings import NetworkSettings, TextSettings
from dialaug.text.vocabulary import CONTROL_IDS, END, START, Vocabulary

MOST_PARAMETERS = 2 * 10**9  # training holds 24 to 28 bytes for each
_FILES = ["*.json", "*.safetensors", "merges.txt", "vocab.txt", "tokenizer.model"]
_LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
# For turns this short, plain products beat the fused attention kernels on a CPU.
_WEIGHTS = _LOCAL | {"use_safetensors": True, "dtype": torch.float32, "attn_implementation": "eager"}
_WITHOUT = "Give --base-model none to train from the corpus alone."
_PROBE_TOKENS, _PROBES = 256, 8
_MOST_BREAKS = 0.05  # for each turn


@contextmanager
def _quietly() -> Iterator[Any]:
    """The library, without its advice and progress bars."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import transformers

    logging = transformers.utils.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def load_body(folder: Path) -> Any:
    """A model without its output layer, as `save_body` left it."""
    with _quietly() as transformers:
        return _loaded(transformers.AutoModel, folder)


def _loaded(kind: Any, folder: Path) -> Any:
    model, found = kind.from_pretrained(folder, output_loading_info=True, **_WEIGHTS)
    if found["missing_keys"]:  # which the library would fill with random numbers
        raise ValueError(f"it lacks some of its weights, such as {min(found['missing_keys'])}.")
    return with_quick_gelu(model)


def save_body(body: Any, folder: Path) -> None:
    with _quietly():
        body.save_pretrained(folder)


class BaseModel:
    """The weights are fetched last, once everything else has been found fit."""

    def __init__(self, name: str, announce: Callable[[str], None]) -> None:
        self.name, self._announce = name, announce
        with self._loading() as transformers:
            folder = self._folder(weights=False)
            config = transformers.AutoConfig.from_pretrained(folder, **_LOCAL)
            if not any(kind.endswith(("ForCausalLM", "LMHeadModel")) for kind in config.architectures or []):
                raise InputError(f"--base-model {name} is not a causal language model, as GPT-2 and Llama are.")
            with torch.device("meta"):
                shell = transformers.AutoModelForCausalLM.from_config(config, trust_remote_code=False)
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **_LOCAL)
            self.vocabulary = Vocabulary(self._tokenizer.backend_tokenizer)
        self._longest = getattr(config, "max_position_embeddings", None)
        self.parameters: int = shell.base_model.num_parameters() - shell.get_input_embeddings().weight.numel()
        """Those that every token passes through."""
        if self.parameters > MOST_PARAMETERS:
            raise InputError(f"--base-model {name} has {self.parameters:,} weights; the limit is {MOST_PARAMETERS:,}.")

    def fetch(self) -> Path:
        """The folder with the weights."""
        with self._loading():
            return self._folder(weights=True)

    def network(self, texts: Sequence[str], text: TextSettings, settings: NetworkSettings) -> PretrainedNetwork:
        """A network that can write the tokens of `texts`, and then those that the model expects most in them."""
        if self._longest and 2 * text.max_tokens + 3 > self._longest:
            raise InputError(f"--base-model {self.name} needs text.max_tokens of {(self._longest - 3) // 2} at most.")
        with self._loading() as transformers:
            model = _loaded(transformers.AutoModelForCausalLM, self.fetch())
        size = len(self.vocabulary)
        ids = torch.tensor([i for row in self.vocabulary.encode(texts, text.max_tokens) for i in row])
        opening, newline, stop = self._markers(ids)
        in_base = (ids - CONTROL_IDS).where(ids != END, newline)
        with torch.no_grad():
            rows, bias, expected = self._output_layer(model, in_base[: _PROBE_TOKENS * _PROBES], size - CONTROL_IDS)
            plain = torch.tensor([bool(piece) and "\n" not in piece for piece in self.vocabulary.pieces()])
            ranks = ids.bincount(minlength=size).double() + nn.functional.pad(expected, (CONTROL_IDS, 0)) * plain
            ranks[stop + CONTROL_IDS] = -1  # END has its row, and a twin would take half its chance
            ranks[:CONTROL_IDS] = torch.inf
            chosen = ranks.argsort(descending=True, stable=True)[: columns_of(self.vocabulary, text)].sort().values
            network = PretrainedNetwork(model.base_model, size, len(chosen), settings)
            network.id_of_column.copy_(chosen)
            network.column_of_id[chosen] = torch.arange(len(chosen))
            network.controls.copy_(model.get_input_embeddings()(torch.tensor([opening, newline, newline])))
            taken = torch.cat([torch.tensor([stop]), chosen[CONTROL_IDS:] - CONTROL_IDS])
            # GPT-2's logits all lie near -100, where bf16 is coarse. A shift of them all changes no probability.
            for own, theirs in ((network.output.weight, rows[taken]), (network.output.bias, bias[taken])):
                own.zero_()[END:] = theirs - theirs.mean(0)
            network.output.bias[START] = -1e4
        return network

    def _markers(self, ids: Tensor) -> tuple[int, int, int]:
        """The model's own ids that open a text, part two turns, and end what it writes."""
        tokenizer = self._tokenizer
        newline = (self.vocabulary.encode(["\n"])[0][-2:-1] or [CONTROL_IDS])[0] - CONTROL_IDS
        end = newline if tokenizer.eos_token_id is None else tokenizer.eos_token_id
        opening = end if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        # Where many turns have line breaks of their own, one cannot also mean the end.
        broken = (ids == newline + CONTROL_IDS).sum() > _MOST_BREAKS * (ids == END).sum()
        return opening, newline, end if broken else newline

    def _output_layer(self, model: Any, ids: Tensor, size: int) -> tuple[Tensor, Tensor, Tensor]:
        """Its rows [V, H] and bias [V], with any scale folded in; and each token's mean probability along `ids`."""
        head, total = model.get_output_embeddings(), torch.zeros(size, dtype=torch.float64)
        chunks = ids[None].split(min(_PROBE_TOKENS, self._longest or _PROBE_TOKENS), 1)
        for chunk in chunks:
            total += model(chunk).logits[0, :, :size].softmax(1).sum(0)
        theirs, vectors = model(chunks[0][:, :8]).logits, model.get_input_embeddings()(chunks[0][:, :8])
        ours = head(model.base_model(inputs_embeds=vectors).last_hidden_state)
        scale = (theirs * ours).sum() / ours.square().sum()
        if (theirs - scale * ours).norm() > 0.05 * theirs.norm():
            raise InputError(f"--base-model {self.name} cannot be used: its output layer is not a plain linear one.")
        bias = torch.zeros(size) if head.bias is None else head.bias[:size]
        return scale * head.weight[:size], scale * bias, total / len(ids)

    def _folder(self, weights: bool) -> Path:
        """The folder that the name is, or else the hub's files for it. What is in the cache needs no network."""
        from huggingface_hub import snapshot_download

        folder = Path(self.name).expanduser()
        if not folder.is_dir():
            if self.name.startswith((".", "/", "~")):
                raise InputError(f"--base-model {self.name} is not a folder.")
            ignored = ["*/*"] if weights else ["*/*", "*.safetensors"]
            with suppress(OSError):
                folder = Path(snapshot_download(self.name, local_files_only=True, allow_patterns=_FILES))
            if not any(folder.glob("*.safetensors")):
                if not weights:
                    self._announce(f"Downloading {self.name} from the Hugging Face hub. {_WITHOUT}")
                folder = Path(snapshot_download(self.name, allow_patterns=_FILES, ignore_patterns=ignored))
        if weights and not any(folder.glob("*.safetensors")):
            raise InputError(f"--base-model {self.name} has no safetensors weights, and no others are read. {_WITHOUT}")
        return folder

    @contextmanager
    def _loading(self) -> Iterator[Any]:
        try:
            with _quietly() as transformers:
                yield transformers
        except InputError:
            raise
        except Exception as error:  # the two libraries raise many kinds
            cause = " ".join(str(error).split())[:240]
            raise InputError(f"the base model {self.name} cannot be had ({cause}) {_WITHOUT}") from None


def columns_of(vocabulary: Vocabulary, text: TextSettings) -> int:
    """How many of a base model's tokens a generator can write, control ids included."""
    return min(len(vocabulary), text.vocab_size + CONTROL_IDS)
