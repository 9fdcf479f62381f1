"""A trained generator at the level of text: it writes utterances and scores pairs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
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
_LONGEST_SCORED = 256  # tokens


class Author(Protocol):
    """What the schemes and filters ask of a generator."""

    def write(
        self, direction: int, contexts: Sequence[str], examples: Sequence[str], seed: int, bold: bool = False
    ) -> Written:
        """One utterance for each context. `examples` are real ones for the posterior to start from.

        `bold` trades fluency for variety.
        """

    def relevance(self, queries: Sequence[str], responses: Sequence[str]) -> np.ndarray:
        """A score for each pair; higher means that its two sides belong together."""


class NeuralAuthor:
    def __init__(self, stored: StoredGenerator, settings: DecodeSettings, compute: Compute) -> None:
        self._generator = stored.generator.to(compute.device, compute.dtype).eval()
        self._vocabulary, self._limit = stored.vocabulary, stored.text.max_tokens
        self._settings, self._device = settings, compute.device

    @torch.inference_mode()
    def write(
        self, direction: int, contexts: Sequence[str], examples: Sequence[str], seed: int, bold: bool = False
    ) -> Written:
        settings = self._settings
        if bold:
            settings = replace(settings, temperature=max(1.0, settings.temperature))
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
        information = self._generator.information

        def mean(asked: torch.Tensor, answered: torch.Tensor) -> torch.Tensor:
            return (information(FORWARD, asked, answered) + information(BACKWARD, answered, asked)) / 2

        contexts, targets = self._vocabulary.encode_sides([queries, responses], self._limit)
        return self._scored(contexts, targets, mean)

    @torch.inference_mode()
    def surprise(self, queries: Sequence[str], responses: Sequence[str]) -> tuple[np.ndarray, ...]:
        """For each response: -log p(response | query), and the tokens and the characters that it covers.

        The end of a response counts as one token and as one character.
        """
        targets = self._vocabulary.encode(responses, _LONGEST_SCORED)
        nats = self._scored(
            self._vocabulary.encode(queries, self._limit), targets, partial(self._generator.surprise, FORWARD)
        )
        characters = [
            len(text) + 1 if ids[-1] == END else len(self._vocabulary.decode(np.array([ids]))[0])
            for text, ids in zip(responses, targets, strict=True)
        ]
        return nats, np.array([len(ids) for ids in targets]), np.array(characters)

    def _scored(
        self, queries: list[list[int]], responses: list[list[int]], score: Callable[..., torch.Tensor]
    ) -> np.ndarray:
        scores = np.empty(len(queries), np.float32)
        lengths = [max(len(query), len(response)) for query, response in zip(queries, responses, strict=True)]
        for rows in _by_length(lengths, _SCORING_BATCH[self._device.type]):
            scores[rows] = score(self._stack(queries, rows), self._stack(responses, rows)).cpu().numpy()
        return scores

    def _stack(self, utterances: list[list[int]], rows: np.ndarray) -> torch.Tensor:
        return padded([utterances[row] for row in rows.tolist()]).to(self._device)


def _by_length(lengths: list[int], batch: int) -> list[np.ndarray]:
    return np.array_split(np.argsort(lengths, kind="stable"), -(-len(lengths) // batch)) if lengths else []
