"""Run one of the papers' experiments: make its runs, then train a student on each."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

from dialaug.cluster.session import Cluster, connected
from dialaug.corpus.claims import claimed, require_ours
from dialaug.corpus.run_folder import RunFolder
from dialaug.corpus.storage import FORMAT_VERSION, Place, write_json
from dialaug.errors import InputError
from dialaug.evaluation import finished, set_up
from dialaug.evaluation.arms import NOISE, RAW
from dialaug.evaluation.results import Results
from dialaug.evaluation.schedule import tuned
from dialaug.evaluation.text_metrics import smoothed_bleu, text_scores
from dialaug.evaluation.verdict import differences
from dialaug.progress import Observer
from dialaug.students import run_students
from dialaug.studies import paper, table1
from dialaug.studies.tables import write_results

STUDIES = ("table3", "distillation", "curve", "table1")
_MARKER = "study.json"
# The paper distils by Jaccard similarity alone, so our further filters stay out of its experiments.
_PAPERS_FILTERS = {"distil.relevance": 0, "distil.echo": 1, "distil.looping": False, "distil.rare": False}


class Variant(NamedTuple):
    model: str
    scheme: str
    distilled: bool = True

    @property
    def name(self) -> str:
        return f"{self.model}_{self.scheme}{'' if self.distilled else '_undistilled'}"


_VARIANTS = {
    # n-n comes first in each: it trains the generator that the other schemes reuse.
    "table3": [Variant(model, scheme) for model in paper.MODELS for scheme in paper.SCHEMES],
    "distillation": [Variant("cvae-gan", scheme, on) for scheme in paper.SCHEMES for on in (True, False)],
    "curve": [Variant("cvae-gan", "n-n")],
}


def reproduce(
    study: str,
    folder: Place,
    sizes: Sequence[int | None],
    seeds: int,
    workers: int | None,
    augment: Callable[..., dict[str, Any]],
    observing: Callable[[], AbstractContextManager[Observer]],
) -> dict[str, Any]:
    """`augment` is `dialaug.augment` with the corpus and the user's flags filled in.

    Runs are named by what they are, so studies that share a folder share them and their generators.
    """
    if study not in STUDIES:
        raise InputError(f"the study must be one of {', '.join(STUDIES)}, not {study!r}.")
    require_ours(folder, _MARKER, "study")
    with claimed(folder), connected(workers) as cluster:
        write_json(folder / _MARKER, {"format_version": FORMAT_VERSION})
        places = {folder / f"{size or 'all'}-pairs": partial(augment, max_pairs=size) for size in sizes}
        if study == "table1":
            groups = [table1.run(place, seeds, sized, cluster) for place, sized in places.items()]
        else:
            made = [_make_runs(study, place, sized) for place, sized in places.items()]
            # All sizes are scored on the same test pairs: those that no run of any size has seen.
            others = [runs[_VARIANTS[study][0].name] for runs in made] if len(made) > 1 else []
            compared = [_Comparison(study, runs, others, cluster) for runs in made]
            largest_first = sorted(compared, key=lambda one: -one.real)
            with observing() as observer:
                run_students([(one.bench, one.arms) for one in largest_first], seeds, cluster, observer, tune_all=False)
            groups = [one.scored(seeds) for one in compared]
        found = {"format_version": FORMAT_VERSION, "study": study, "seeds": seeds, "sizes": groups}
        write_results(folder, found)
    return found


def _make_runs(study: str, folder: Place, augment: Callable[..., object]) -> dict[str, RunFolder]:
    for variant in _VARIANTS[study]:
        trainer = folder / Variant(variant.model, "n-n").name
        augment(
            folder / variant.name,
            model=variant.model,
            scheme=variant.scheme,
            generator=None if folder / variant.name == trainer else trainer,
            settings=_PAPERS_FILTERS | ({} if variant.distilled else {"distil.jaccard": 1}),
        )
    return {variant.name: RunFolder(folder / variant.name) for variant in _VARIANTS[study]}


class _Comparison:
    """The students of one size's runs."""

    def __init__(self, study: str, runs: dict[str, RunFolder], others: list[RunFolder], cluster: Cluster) -> None:
        self._first, summaries = next(iter(runs.values())), {name: run.read_summary() for name, run in runs.items()}
        self.real, self._requested = (next(iter(summaries.values()))[key] for key in ("real", "requested"))
        folder = self._first.path.parent / f"{study}-students"
        self.bench, self._held_out = set_up.open_bench(folder, [*runs.values(), *others], cluster.facts())
        if not set_up.can_score(self._held_out):
            raise InputError(f"there is nothing to score on: {set_up.ALL_SEEN}")
        self._counts = {name: summary["generated"] for name, summary in summaries.items() if summary["generated"]}
        self.arms = {name: finished.pairs(runs[name], "generated") for name in self._counts}
        if self._counts and study != "curve":  # a second round of training can help by itself, and this shows how much
            self._counts[NOISE] = max(self._counts.values())
            self.arms[NOISE] = set_up.noise_pairs(self._first, self._counts[NOISE])

    def scored(self, seeds: int) -> dict[str, Any]:
        results = Results(self.bench, seeds, lambda *texts: text_scores(*texts) | smoothed_bleu(*texts))
        rows = {RAW: results.row(RAW) | {"tuning": tuned(self.bench, RAW)}} | {
            name: results.row(name) | {"generated": count, "against_raw": differences(results, name, (RAW,))[RAW]}
            for name, count in self._counts.items()
        }
        responses = finished.responses(self._first)
        rows |= {"random": results.random_row(responses), "stock": results.stock_row(responses)}
        self.bench.clear_work()
        return {"real": self.real, "requested": self._requested, "held_out": self._held_out, "arms": rows}
