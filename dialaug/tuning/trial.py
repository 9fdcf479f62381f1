"""One trial: make a corpus with some settings, and train a student on it. It all runs in one worker."""

import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from dialaug.cluster.session import Cluster
from dialaug.corpus.claims import Busy, claimed
from dialaug.corpus.run_folder import RunFolder
from dialaug.corpus.splits import SPLITS
from dialaug.corpus.storage import Place, read_json, remove, scratch, write_json
from dialaug.errors import DialaugError, InputError
from dialaug.evaluation import finished, set_up
from dialaug.evaluation.arms import AUGMENTED
from dialaug.evaluation.bench import SCHEDULE
from dialaug.job import run_job
from dialaug.order import place_order
from dialaug.plan import Plan
from dialaug.progress import Observer
from dialaug.recipe import Facts, Flat, Recipe, checked, resolve

_FIRST_SHARE = 4  # a trial first makes a quarter of its rows, and goes on only if those do well
_DROPOUT = 0.35  # the middle of `evaluate`'s grid
RUNGS = 2


def name_of(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:10]


@dataclass(frozen=True)
class Trials:
    """Whatever is worked out is stored under a hash of what it depends on, and so is never worked out twice."""

    folder: Place
    request: Flat
    """The user's own settings, which a trial's are laid over."""
    facts: Facts
    worker: Cluster

    def corpus(self, split: str) -> Place:
        return self.folder / "corpus" / f"{split}.parquet"

    def recipe(self, settings: Flat) -> Recipe:
        return resolve(self.request | self.needed(settings), self.facts)

    def parameters(self, settings: Flat) -> Flat:
        """All that a trial ran with, or would have if its settings went together."""
        try:
            return self.recipe(settings).flat()
        except InputError:
            return self.recipe({}).flat() | settings

    def needed(self, settings: Flat) -> Flat:
        """The defaults' own trial names nothing, since naming a default scheme would change other defaults."""
        return {} if settings.items() <= resolve(self.request, self.facts).flat().items() else settings

    def results(self, settings: Flat) -> list[dict[str, Any]]:
        """Of the rungs that a trial has finished."""
        files = (self._home(settings) / f"{rung}.json" for rung in range(RUNGS))
        return [read_json(file) for file in files if file.exists()]

    def losses(self, settings: Flat) -> Iterator[float]:
        """The student's validation loss at each rung."""
        recipe, home = self.recipe(settings), self._home(settings)
        for rung, n in enumerate((-(-recipe.n // _FIRST_SHARE), recipe.n)):
            with _waiting_for(home):
                if not (file := home / f"{rung}.json").exists():
                    known = [result for result in self.results(settings) if result["n"] == n]
                    write_json(file, known[0] if known else self._score(settings, n, home / "scratch"))
                    remove(home / "scratch")
            yield read_json(file)["valid_loss"]

    def _score(self, settings: Flat, n: int, folder: Place) -> dict[str, Any]:
        started, recipe = time.monotonic(), self.recipe(settings)
        fixed = checked(recipe.of_generator()) | {"seed": recipe.seed, "precision": recipe.precision}
        generator = self.folder / "generators" / name_of(fixed)
        memory = self.folder / "draws" / name_of(fixed, vars(recipe.decode))
        with _waiting_for(self.folder / "claims" / generator.name):
            self._augment(generator, fixed | {"n": 0, "distil.relevance": 0.0}, None, memory)
        run = RunFolder(folder / "run")
        summary = self._augment(run.path, self.request | self.needed(settings) | {"n": n}, generator, memory)
        if not summary["generated"]:
            raise DialaugError("no candidate passed the filters.")
        history = self.recipe({}).network.history
        bench, held_out = set_up.open_bench(folder / "student", [run], self.worker.facts(), history=history)
        if not set_up.can_score(held_out):
            raise DialaugError(set_up.ALL_SEEN)
        bench.add_arm(AUGMENTED, finished.pairs(run, "generated"))
        return {
            "n": n,
            "valid_loss": bench.trial(AUGMENTED, 0, _DROPOUT)["valid_loss"],
            "generated": summary["generated"],
            "candidates": summary["candidates"],
            "seconds": round(time.monotonic() - started, 1),
        }

    def _augment(self, output: Place, request: Flat, generator: Place | None, memory: Place) -> dict[str, Any]:
        if RunFolder(output).summary.exists():
            return RunFolder(output).read_summary()
        sources = dict(zip(("corpus", "valid", "test"), (str(self.corpus(split)) for split in SPLITS), strict=True))
        with scratch() as spool:
            order = place_order(sources, RunFolder(output), request, 1, generator, spool)
            return run_job(Plan(order, Observer()), self.worker, Observer(), time.monotonic(), lambda: None, memory)

    def _home(self, settings: Flat) -> Place:
        return self.folder / "trials" / name_of(settings, SCHEDULE)


@contextmanager
def _waiting_for(folder: Place) -> Iterator[None]:
    """Another trial may be at the same work, whose result will then do for both."""
    with ExitStack() as stack:
        while True:
            with suppress(Busy):
                stack.enter_context(claimed(folder))
                break
            time.sleep(1)
        yield
