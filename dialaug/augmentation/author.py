"""A trained generator at the level of text: it writes utterances and scores pairs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol, Self

import numpy as np
import torch

from dialaug.augmentation.filters import Written
from dialaug.corpus.storage import Place
from dialaug.decoding.beam import beam_search
from dialaug.decoding.replay import Replays
from dialaug.decoding.sampling import sample
from dialaug.hardware import Compute, claim, sent, within_memory
from dialaug.models.network import BACKWARD, FORWARD, Contexts
from dialaug.models.stored import StoredGenerator
from dialaug.settings import DecodeSettings, Precision
from dialaug.text.batches import padded, turns_of
from dialaug.text.vocabulary import END

_SCORING_BATCH = {"cpu": 256, "cuda": 4_096}
_LONGEST_SCORED = 256  # tokens


Earlier = Sequence[Sequence[str]] | None
"""For each context, the turns before it. Only a generator with a `network.history` reads them."""
Ids = list[list[int]]


class Author(Protocol):
    """What the schemes and filters ask of a generator."""

    def write(
        self,
        direction: int,
        contexts: Sequence[str],
        examples: Sequence[str],
        seed: int,
        bold: bool = False,
        earlier: Earlier = None,
    ) -> Written:
        """One utterance for each context. `examples` are real ones for the posterior to start from.

        `bold` trades fluency for variety.
        """

    def relevance(self, queries: Sequence[str], responses: Sequence[str], earlier: Earlier = None) -> np.ndarray:
        """A score for each pair; higher means that its two sides belong together."""


class NeuralAuthor:
    def __init__(self, stored: StoredGenerator, settings: DecodeSettings, compute: Compute) -> None:
        self._generator = stored.generator.ready(compute)
        self._vocabulary, self._limit = stored.vocabulary, stored.text.max_tokens
        self._settings, self._device, self._history = settings, compute.device, stored.generator.settings.history
        self._replays = Replays.on(self._device)
        self._halvings = 0  # of every batch, since the GPU's memory first ran out

    @classmethod
    def load(cls, place: Place, settings: DecodeSettings, gpu: bool, precision: Precision) -> Self:
        """For a worker, with one thread on any machine: the order of a sum, and so the text, follows the count."""
        compute = claim(gpu, precision, threads=1)
        return cls(StoredGenerator.load(place), settings, compute)

    @torch.inference_mode()
    def write(
        self,
        direction: int,
        contexts: Sequence[str],
        examples: Sequence[str],
        seed: int,
        bold: bool = False,
        earlier: Earlier = None,
    ) -> Written:
        settings = self._settings
        if bold:
            settings = replace(settings, temperature=max(1.0, settings.temperature))
        rng = torch.Generator(self._device).manual_seed(seed)
        given = self._encoded(contexts, earlier)
        shown = self._vocabulary.encode(examples, self._limit) if settings.latent == "posterior" else None
        ids = np.empty((len(given), self._limit + 1), np.int64)

        def search(rows: np.ndarray) -> torch.Tensor:
            targets = None if shown is None else self._stack(shown, rows)
            prompt = self._generator.prompt(direction, self._contexts(given, rows), targets, rng, settings.guidance)
            if settings.method == "beam":
                return self._generator.spelt(beam_search(prompt, self._limit, settings.beam))
            return self._generator.spelt(sample(prompt, self._limit, settings, rng, self._replays))

        self._fill(ids, search, [len(turns[-1]) for turns in given], settings.batch)
        return Written([text.strip() for text in self._vocabulary.decode(ids)], (ids == END).any(1))

    @torch.inference_mode()
    def relevance(self, queries: Sequence[str], responses: Sequence[str], earlier: Earlier = None) -> np.ndarray:
        """Pointwise mutual information in nats, as the mean of the estimates in each direction that it can write.

        Likelihood alone would favour short, bland replies, which are likely after anything.
        """
        information = self._generator.information

        def mean(asked: Contexts, answered: torch.Tensor) -> torch.Tensor:
            forward = information(FORWARD, asked, answered)
            return (forward + information(BACKWARD, answered, asked)) / 2 if torch.is_tensor(asked) else forward

        return self._scored(self._encoded(queries, earlier), self._vocabulary.encode(responses, self._limit), mean)

    @torch.inference_mode()
    def surprise(
        self, queries: Sequence[str], responses: Sequence[str], earlier: Earlier = None
    ) -> tuple[np.ndarray, ...]:
        """For each response: -log p(response | query), and the tokens and the characters that it covers.

        The end of a response counts as one token and as one character.
        """
        targets = self._vocabulary.encode(responses, _LONGEST_SCORED)
        nats = self._scored(self._encoded(queries, earlier), targets, partial(self._generator.surprise, FORWARD))
        characters = [
            len(text) + 1 if ids[-1] == END else len(self._vocabulary.decode(np.array([ids]))[0])
            for text, ids in zip(responses, targets, strict=True)
        ]
        return nats, np.array([len(ids) for ids in targets]), np.array(characters)

    def _encoded(self, contexts: Sequence[str], earlier: Earlier) -> list[Ids]:
        """The turns that the generator reads for each context, that one last."""
        if not self._history or earlier is None:
            return [[ids] for ids in self._vocabulary.encode(contexts, self._limit)]
        read = [[*turns[-self._history :], context] for turns, context in zip(earlier, contexts, strict=True)]
        distinct = list({text: None for turns in read for text in turns})
        ids = dict(zip(distinct, self._vocabulary.encode(distinct, self._limit), strict=True))
        return [[ids[text] for text in turns] for turns in read]

    def _scored(self, given: list[Ids], responses: Ids, score: Callable[..., torch.Tensor]) -> np.ndarray:
        scores = np.empty(len(given), np.float32)
        lengths = [max(len(turns[-1]), len(response)) for turns, response in zip(given, responses, strict=True)]
        batch = _SCORING_BATCH[self._device.type]
        self._fill(
            scores, lambda rows: score(self._contexts(given, rows), self._stack(responses, rows)), lengths, batch
        )
        return scores

    def _fill(
        self, results: np.ndarray, work: Callable[[np.ndarray], torch.Tensor], lengths: list[int], batch: int
    ) -> None:
        """Do the `work` on batches of rows of like length."""

        def attempt() -> None:
            for rows in _by_length(lengths, max(1, batch >> self._halvings)):
                results[rows] = work(rows).cpu().numpy()

        def shrink() -> bool:
            self._halvings += 1
            self._replays = Replays.on(self._device)
            return batch >> self._halvings > 0

        within_memory(attempt, shrink)

    def _contexts(self, given: list[Ids], rows: np.ndarray) -> Contexts:
        chosen = [given[row] for row in rows.tolist()]
        if self._history:
            return turns_of(chosen).to(self._device)
        return sent(padded([turns[0] for turns in chosen]), self._device)

    def _stack(self, utterances: Ids, rows: np.ndarray) -> torch.Tensor:
        return sent(padded([utterances[row] for row in rows.tolist()]), self._device)


def _by_length(lengths: list[int], batch: int) -> list[np.ndarray]:
    return np.array_split(np.argsort(lengths, kind="stable"), -(-len(lengths) // batch)) if lengths else []
