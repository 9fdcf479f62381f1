"""Alternate an objective's phases, check on validation pairs, and keep the best weights.

Each batch is cut into `settings.parts` parts, which the workers share out. A part's random draws
depend on (seed, step, part) alone, so a resumed run needs no saved random state, and does the
same arithmetic as an unbroken one.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from dialaug.corpus.storage import Place
from dialaug.errors import DialaugError
from dialaug.hardware import Compute, derive_seed, within_memory
from dialaug.models.objective import Objective, Terms
from dialaug.recording import RECORDERS, Recordings
from dialaug.settings import TrainSettings
from dialaug.text.batches import Batch
from dialaug.text.tokens import TokenPairs
from dialaug.training import checkpoint
from dialaug.training.checkpoint import Standing
from dialaug.training.weights import Weights, add_up

_TRAINING, _ORDER, _VALIDATION = range(3)
_CHECKED_AT_ONCE = {"cpu": 1, "cuda": 8}  # batches
_SAVING_SECONDS = {"cpu": 0, "cuda": 10}  # a GPU gets from one check to the next as fast as a checkpoint is written


class _Piece(NamedTuple):
    number: int
    batch: Batch
    share: float  # of its part
    notes: dict[str, Any]

    @property
    def kind(self) -> tuple[Any, ...]:
        """Pieces of one kind can share a recording."""
        return self.number, *(tensor.shape for tensor in self.batch.tensors())


def total_steps(pairs: int, settings: TrainSettings) -> int:
    return settings.epochs * math.ceil(pairs / settings.batch)


class Trainer:
    def __init__(
        self,
        objective: Objective,
        settings: TrainSettings,
        seed: int,
        compute: Compute,
        judge: Callable[[TokenPairs], float] | None = None,
    ) -> None:
        """Every worker must bring an objective with the same first weights.

        A `judge` scores the model on the validation pairs, and then decides in place of the validation loss.
        """
        self._objective, self._judge = objective.to(compute.device), judge
        self._settings, self._seed, self._device = settings, seed, compute.device
        self._phases = objective.phases()
        self.weights = {name: Weights(phase, settings, compute.dtype) for name, phase in self._phases.items()}
        self._rank, self._workers = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
        self._cuts, self._clock = 1, torch.zeros((), device=self._device)
        # A base model's shapes depend on the lengths of its rows.
        self._recorded = self._device.type in RECORDERS and not self._phases["generator"].pretrained
        self._held: dict[tuple[Any, ...], _Piece] = {}
        self._recordings: dict[int, Recordings] = defaultdict(partial(Recordings, self._device))
        self._logged: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), dtype=torch.float64, device=self._device))

    def fit(
        self, train: TokenPairs, valid: TokenPairs, saved: Place, on_step: Callable[[Standing], None] = lambda _: None
    ) -> Standing:
        """Train until the epochs or the patience run out, going on from the checkpoint `saved`.

        The objective is left with the weights that did best on `valid`, in fp32.
        """
        settings = self._settings
        tensors = {f"{p}.{key}": t for p, weights in self.weights.items() for key, t in weights.state().items()}
        standing = checkpoint.restore(saved, tensors)
        self._use(averaged=False)
        steps = total_steps(len(train), settings)
        order, checked, saved_at = None, standing.step, time.monotonic()
        while standing.step < steps and standing.checks_without_gain < settings.patience:
            epoch, place = divmod(standing.step, steps // settings.epochs)
            if order is None or place == 0:
                order = train.epoch(settings.batch, np.random.default_rng(derive_seed(self._seed, _ORDER, epoch)))
            self.step(train, order[place], standing.step)
            standing.step += 1
            if standing.step % settings.check_steps == 0 or standing.step == steps:
                self._check(valid, standing, standing.step - checked)
                checked = standing.step
                if self._rank == 0 and time.monotonic() - saved_at >= _SAVING_SECONDS[self._device.type]:
                    checkpoint.save(saved, standing, tensors)
                    saved_at = time.monotonic()
            on_step(standing)
        for weights in self.weights.values():
            weights.bind(weights.best)
        return standing

    def step(self, pairs: TokenPairs, rows: np.ndarray, step: int) -> None:
        """Update each phase, on the given rows."""
        self._objective.train()
        self._clock.fill_(step)
        warmth = min(1, (step + 1) / (self._settings.warmup_steps + 1))
        updates = [name for name, phase in self._phases.items() for _ in range(phase.repeats)]

        def begin() -> list[_Piece]:
            pieces = list(self._pieces(pairs, rows))
            self._gather(updates[0], pieces, step, 0)
            return pieces

        def shrink() -> bool:
            self.weights[updates[0]].forget()
            self._cuts, self._recorded = 2 * self._cuts, False
            self._held.clear()
            self._recordings.clear()
            return self._cuts < 2 * math.ceil(len(rows) / self._settings.parts)

        pieces = within_memory(begin, shrink)  # the first phase needs by far the most
        for index, name in enumerate(updates):
            if index:
                self._gather(name, pieces, step, index)
            self.weights[name].update(step, warmth)

    def _pieces(self, pairs: TokenPairs, rows: np.ndarray) -> Iterator[_Piece]:
        """This worker's parts, each cut up further if its GPU's memory has run out before."""
        parts = self._settings.parts
        for part in range(self._rank, parts, self._workers):
            own = pairs.part(rows, part, parts)
            for cut in range(cuts := min(self._cuts, len(own))):
                chosen = pairs.part(own, cut, cuts)
                batch = pairs.batch(chosen)
                if self._recorded and batch.turns:
                    batch = batch._replace(turns=batch.turns.rounded())
                piece = _Piece(part + cut * parts, batch.to(self._device), len(chosen) / len(own), {})
                yield self._in_place(piece) if self._recorded else piece

    def _in_place(self, piece: _Piece) -> _Piece:
        """In the tensors that the recordings of its kind read."""
        held = self._held.setdefault(piece.kind, piece)
        for place, tensor in zip(held.batch.tensors(), piece.batch.tensors(), strict=True):
            place.copy_(tensor)
        return held

    def _gather(self, name: str, pieces: list[_Piece], step: int, index: int) -> None:
        """Add up one phase's gradients. Its terms are logged only if all the pieces fit."""
        phase, found = self._phases[name], list[tuple[str, Tensor]]()

        def slopes(piece: _Piece) -> Terms:
            loss, terms = phase.losses(piece.batch, self._clock, piece.notes)
            (loss * (piece.share / self._settings.parts)).backward(inputs=self.weights[name].parameters)
            return {term: value.detach() * (piece.share / phase.repeats) for term, value in terms.items()}

        for piece in pieces:
            self._reseed(_TRAINING, step, index, piece.number)
            work = partial(slopes, piece)
            found += (self._recordings[piece.number]((index, piece.kind), work) if self._recorded else work()).items()
        for term, value in found:
            self._logged[term] += value

    def validate(self, pairs: TokenPairs) -> dict[str, float]:
        """The negative ELBO a token, and its two terms an utterance. The draws are the same each time."""
        self._objective.eval()
        sums = torch.zeros(4, dtype=torch.float64, device=self._device)
        cuts = 1 if self._cuts == 1 else self._cuts * self._settings.parts
        size = self._settings.batch * (_CHECKED_AT_ONCE[self._device.type] if self._recorded else 1)
        batches = list(enumerate(pairs.in_batches(size, self._settings.check_pairs)))
        with torch.no_grad():
            for index, rows in batches[self._rank :: self._workers]:
                self._reseed(_VALIDATION, index)
                for own in np.array_split(rows, min(cuts, len(rows))):
                    sums += self._objective.validation_sums(pairs.batch(own).to(self._device))
        reconstruction, kl, tokens, utterances = add_up(sums).tolist()
        return {
            "valid_loss": (reconstruction + kl) / tokens,
            "valid_reconstruction": reconstruction / utterances,
            "valid_kl": kl / utterances,
        }

    def _check(self, valid: TokenPairs, standing: Standing, steps: int) -> None:
        means = add_up(torch.stack(list(self._logged.values()))) / (steps * self._settings.parts)
        entry = {"step": standing.step} | dict(zip(self._logged, means.tolist(), strict=True))
        self._logged.clear()
        self._use(averaged=True)
        entry |= self.validate(valid)
        if self._judge and math.isfinite(entry["valid_loss"]):
            entry["valid_decoded"] = self._judge(valid)
        self._use(averaged=False)
        loss = entry.get("valid_decoded", entry["valid_loss"])
        if not math.isfinite(loss):
            raise DialaugError(
                f"training diverged by step {standing.step}. Try a new run folder with a lower train.learning_rate."
            )
        standing.history.append(entry)
        if loss < standing.best_loss:
            standing.best_loss, standing.best_step = loss, standing.step
            standing.checks_without_gain = 0
            for weights in self.weights.values():
                weights.best.copy_(weights.averaged())
        elif standing.step > self._objective.settings.anneal_steps:
            # Until KL has its full weight, training does not aim at the validation loss.
            standing.checks_without_gain += 1

    def _use(self, *, averaged: bool) -> None:
        for weights in self.weights.values():
            weights.use(weights.averaged() if averaged else weights.master)

    def _reseed(self, *place: int) -> None:
        """`torch.manual_seed` would seed every kind of device, and format a stack trace for each."""
        seed = derive_seed(self._seed, *place)
        torch.default_generator.manual_seed(seed)
        if self._device.type == "cuda":
            torch.cuda.manual_seed(seed)
