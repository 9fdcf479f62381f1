"""A trained generator at the level of text: it writes utterances and scores pairs."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch

from dialaug.augmentation.filters import Written
from dialaug.decoding.beam import beam_search
from dialaug.decoding.sampling import sample
from dialaug.hardware import Compute
from dialaug.models.generator import BACKWARD, FORWARD
from dialaug.models.stored import StoredGenerator
from dialaug.settings import DecodeSettings
from dialaug.text.batches import padded
from dialaug.text.vocabulary import END

_SCORING_BATCH = {"cpu": 256, "cuda": 4_096}


class Author(Protocol):
    """What the schemes and filters ask of a generator."""

    def write(self, direction: int, contexts: Sequence[str], examples: Sequence[str], seed: int) -> Written:
        """One utterance for each context. `examples` are real ones for the posterior to start from."""

    def relevance(self, queries: Sequence[str], responses: Sequence[str]) -> np.ndarray:
        """A score for each pair; higher means that its two sides belong together."""


class NeuralAuthor:
    def __init__(self, stored: StoredGenerator, settings: DecodeSettings, compute: Compute) -> None:
        self._generator = stored.generator.to(compute.device, compute.dtype).eval()
        self._vocabulary, self._limit = stored.vocabulary, stored.text.max_tokens
        self._settings, self._device = settings, compute.device

    @torch.inference_mode()
    def write(self, direction: int, contexts: Sequence[str], examples: Sequence[str], seed: int) -> Written:
        settings = self._settings
        rng = torch.Generator(self._device).manual_seed(seed)
        given = self._vocabulary.encode(contexts, self._limit)
        shown = self._vocabulary.encode(examples, self._limit) if settings.latent == "posterior" else None
        ids = np.empty((len(given), self._limit + 1), np.int64)
        for rows in _by_length([len(row) for row in given], settings.batch):
            targets = None if shown is None else self._stack(shown, rows)
            prompt = self._generator.prompt(direction, self._stack(given, rows), targets, rng)
            if settings.method == "beam":
                ids[rows] = beam_search(prompt, self._limit, settings.beam).cpu().numpy()
            else:
                ids[rows] = sample(prompt, self._limit, settings, rng).cpu().numpy()
        return Written([text.strip() for text in self._vocabulary.decode(ids)], (ids == END).any(1))

    @torch.inference_mode()
    def relevance(self, queries: Sequence[str], responses: Sequence[str]) -> np.ndarray:
        """Pointwise mutual information in nats, as the mean of the two directions' estimates.

        Likelihood alone would favour short, bland replies, which are likely after anything.
        """
        sides = [self._vocabulary.encode(texts, self._limit) for texts in (queries, responses)]
        scores = np.empty(len(queries), np.float32)
        lengths = [max(len(query), len(response)) for query, response in zip(*sides, strict=True)]
        for rows in _by_length(lengths, _SCORING_BATCH[self._device.type]):
            asked, answered = (self._stack(side, rows) for side in sides)
            information = self._generator.information
            both = information(FORWARD, asked, answered) + information(BACKWARD, answered, asked)
            scores[rows] = both.cpu().numpy() / 2
        return scores

    def _stack(self, utterances: list[list[int]], rows: np.ndarray) -> torch.Tensor:
        return padded([utterances[row] for row in rows.tolist()]).to(self._device)


def _by_length(lengths: list[int], batch: int) -> list[np.ndarray]:
    return np.array_split(np.argsort(lengths, kind="stable"), -(-len(lengths) // batch)) if lengths else []
