"""The stages of `augment` in order, each skipping what an earlier attempt has finished."""

import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from dialaug.cluster.data import map_shards
from dialaug.cluster.session import Cluster, connected
from dialaug.cluster.train import on_every_rank
from dialaug.corpus.claims import Busy
from dialaug.corpus.storage import Place, copy, read_json, write_json, write_text
from dialaug.hardware import borrowed
from dialaug.models import stored
from dialaug.order import Order
from dialaug.plan import Plan
from dialaug.progress import Observer, watching
from dialaug.recipe import Recipe
from dialaug.report.run_report import write_report
from dialaug.stages.generate import Generation
from dialaug.stages.prepare import prepare
from dialaug.stages.summary import many_are_cut, summarise
from dialaug.stages.train import train
from dialaug.stages.work import Work
from dialaug.stages.write import write_shard
from dialaug.tracking import Tracker, figures
from dialaug.training.loop import total_steps


def dry_run(order: Order, observer: Observer) -> dict[str, Any]:
    cluster = Cluster.local(order.workers)
    with borrowed():
        return Plan(order, observer).dry_run(cluster)


def augment(order: Order, observer: Observer, started: float, done_reading: Callable[[], None]) -> dict[str, Any]:
    plan = Plan(order, observer)
    with connected(order.workers, brief=plan.is_brief) as cluster:
        return run_job(plan, cluster, observer, started, done_reading)


def run_job(
    plan: Plan,
    cluster: Cluster,
    observer: Observer,
    started: float,
    done_reading: Callable[[], None],
    memory: Place | None = None,
) -> dict[str, Any]:
    """Carry out an order and return its summary. `done_reading` frees the corpus's spool.

    With a `memory` of draws it is part of a sweep, which does its own logging and reporting.
    """
    order, run, work = plan.order, plan.order.run, Work(plan.order.run)
    manifest, recipe = plan.fit(cluster.facts()), plan.recipe
    prepared = read_json(work.prepared) if work.prepared.exists() else None
    start = None if prepared else plan.start  # a base model that cannot be had leaves no folder behind
    with run.claimed():
        if run.read_manifest() != order.manifest or run.summary.exists():
            raise Busy(f"another job has just written to {run.path}. Run the command again.")
        cluster.require_shared(run.path)
        write_json(run.manifest, manifest)
        write_text(run.config, recipe.to_yaml())
        observer.plan(plan.describe(cluster, prepared))

        tags = {"dialaug.folder": str(run.path)}
        tracker = None if memory else Tracker(manifest["id"], run.path.name, recipe.flat(), tags, observer.note)
        job = _Job(order, recipe, cluster, observer, tracker, memory)
        try:
            with job.timed("prepare", started):
                if not prepared:
                    prepare(plan.corpus, plan.vocabulary, recipe, run, plan.trained_on, start)
                del start
                plan.forget()
                done_reading()
            summary = job.finish()
            if not memory:
                write_report(run, summary)
        except BaseException as error:
            if tracker:
                tracker.abandon(error)
            raise
        history = read_json(run.generator / stored.HISTORY)["history"]
        summary["mlflow_run_id"] = tracker and tracker.close("FINISHED", history, dict(figures(summary)))
        write_json(run.summary, summary)
        run.clear_work()
        return summary


class _Job:
    def __init__(
        self,
        order: Order,
        recipe: Recipe,
        cluster: Cluster,
        observer: Observer,
        tracker: Tracker | None,
        memory: Place | None,
    ) -> None:
        self._run, self._work, self._reused, self._memory = order.run, Work(order.run), order.generator, memory
        self._recipe, self._cluster, self._observer, self._tracker = recipe, cluster, observer, tracker
        self._seconds: dict[str, float] = read_json(self._work.seconds) if self._work.seconds.exists() else {}

    @contextmanager
    def timed(self, stage: str, start: float | None = None) -> Iterator[None]:
        """Add to a stage's time, which earlier attempts may have begun."""
        start = start or time.monotonic()
        try:
            yield
        finally:
            self._seconds[stage] = self._seconds.get(stage, 0) + time.monotonic() - start
            with suppress(OSError):  # which must not hide the failure that it would share
                write_json(self._work.seconds, self._seconds)

    def finish(self) -> dict[str, Any]:
        prepared = read_json(self._work.prepared)
        shards = list(range(prepared["shards"]))
        if many_are_cut(prepared["truncated"], prepared["real"]):
            self._observer.note(
                f"{prepared['truncated']:,} pairs have a turn over text.max_tokens ({self._recipe.text.max_tokens}), "
                "so many candidates will be cut off and drawn again. Raise it to write turns that long."
            )
        with self.timed("train"):
            if not self._run.generator.exists():
                copy(self._reused, self._run.generator) if self._reused else self._train(prepared["real"])
        if not self._recipe.n and self._cluster.private:  # with no rows to write, workers would only cost their start
            self._cluster = replace(self._cluster, inline=True)
        with self.timed("generate"):
            self._generate(shards, prepared["real"] * self._recipe.n)
        with self.timed("write"):
            reasons = self._write(shards)
        return summarise(self._run, self._recipe, reasons, self._seconds)

    def _train(self, pairs: int) -> None:
        settings, cluster = self._recipe.train, self._cluster
        if self._work.checkpoint.exists():
            self._observer.note("Training resumes from its last checkpoint.")
        self._observer.begin("train", total_steps(pairs, settings))

        def report(states: dict[str, Any]) -> None:
            if standing := states.get("train"):
                history = standing["history"]
                if self._tracker:
                    self._tracker.log_history(history)
                note = "validation loss {valid_loss:.3f}, KL {valid_kl:.1f}".format(**history[-1]) if history else ""
                self._observer.advance(standing["step"], note)

        work = partial(train, self._run, self._recipe, cluster.gpus > 0)
        with watching(self._work.beacons, report):
            on_every_rank(work, min(cluster.workers, settings.parts), settings.threads, cluster)
        standing = read_json(self._run.generator / stored.HISTORY)
        self._observer.advance(standing["step"], f"best validation loss {standing['best_loss']:.3f}")

    def _generate(self, shards: list[int], requested: int) -> None:
        rounds, cluster = self._work.rounds, self._cluster
        generation = Generation(self._run, self._recipe, cluster.gpus > 0, uuid.uuid4().hex, self._memory)
        self._observer.begin("generate", requested)
        each = 1 if self._recipe.base_model else cluster.writers  # a base model keeps a GPU busy, and fills it
        if self._recipe.distil.relevance and not self._work.calibration.exists():
            list(map_shards(generation.set_threshold, [0], cluster, self._work.tries, each=each))
        # The bar follows the first round. Later ones only replace the few repeats across shards.
        finished = {str(s): rounds.kept(0, s) for s in shards if rounds.candidates(0, s).exists()}
        total = 0
        if finished:
            self._observer.note(f"Generation resumes with {len(finished)} of {len(shards)} shards done.")
        with watching(self._work.beacons, lambda states: self._observer.advance(sum((states | finished).values()))):
            for round_ in range(self._recipe.generate.rounds):
                waiting = [shard for shard in shards if not rounds.candidates(round_, shard).exists()]
                fill = partial(generation.fill_shard, round_)
                for shard, _ in map_shards(fill, waiting, cluster, self._work.tries, each=each):
                    if not round_:
                        finished[str(shard)] = rounds.kept(0, shard)
                losers = rounds.settle(round_, shards).tolist()
                kept = (rounds.kept(round_, shard) for shard in shards) if round_ else finished.values()
                total += sum(kept) - len(losers)
                if not (shards := sorted(set(losers))):
                    break
        self._observer.advance(total)

    def _write(self, shards: list[int]) -> Counter[str]:
        self._observer.begin("write", len(shards))
        reasons = Counter[str]()
        write, cluster = partial(write_shard, self._run, self._recipe), self._cluster
        written = map_shards(write, shards, cluster, self._work.tries, light=True, each=cluster.writers)
        for done, (_, counts) in enumerate(written, 1):
            reasons.update(counts)
            self._observer.advance(done)
        return reasons
