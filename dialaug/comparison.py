"""`evaluate`: train students with and without a run's new rows, on Ray, and give the verdict."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dialaug.cluster.data import map_shards
from dialaug.cluster.session import Cluster, connected
from dialaug.corpus.run_folder import RunFolder
from dialaug.corpus.storage import FORMAT_VERSION, read_json, read_versioned, write_json
from dialaug.errors import InputError
from dialaug.evaluation import finished, set_up
from dialaug.evaluation.arms import ARMS, AUGMENTED, NOISE
from dialaug.evaluation.bench import SCHEDULE, Bench
from dialaug.evaluation.description import describe
from dialaug.evaluation.drift import relevance_of_steps
from dialaug.evaluation.embedding_metrics import TextScorer
from dialaug.evaluation.results import Results
from dialaug.evaluation.schedule import tuned
from dialaug.evaluation.verdict import ADVICE, FEWEST_TEST_PAIRS, Verdict, decide, differences
from dialaug.models.stored import HISTORY, TRAINED_ON
from dialaug.progress import Observer
from dialaug.report.run_report import write_report
from dialaug.students import run_students
from dialaug.text.vectors import LEARNED
from dialaug.tracking import Tracker, figures


def evaluate(
    run: RunFolder, seeds: int, vectors: Path | None, workers: int | None, observer: Observer
) -> dict[str, Any]:
    started, summary, rows = time.monotonic(), run.read_summary(), set_up.digest([run])
    source = str(vectors or LEARNED)
    if run.verdict.exists():
        before = read_versioned(run.verdict)
        if (before["seeds"], before["rows_digest"], before.get("vectors", LEARNED)) == (seeds, rows, source):
            observer.note("This run is already evaluated.")
            return before
    for needed in (run.manifest, run.generator / HISTORY, run.generator / TRAINED_ON):
        if not needed.is_file():
            raise InputError(f"{needed} is missing, and the run cannot be evaluated without it.")
    scorer = TextScorer(vectors or finished.utterances(run))
    with run.claimed(), connected(workers) as cluster:
        cluster.require_shared(run.path)
        bench, held_out = set_up.open_bench(run.evaluation, [run], cluster.facts(), rows)
        generated = finished.count(run, "generated")
        found: dict[str, Any] = {"arms": {}, "differences": {}}
        if not generated:
            verdict = Verdict("no_gain", "The run has no generated rows.")
        elif not set_up.can_score(held_out):
            verdict = Verdict("no_gain", f"Too few test pairs to tell: {set_up.ALL_SEEN}")
        else:
            if seeds < 2 or held_out["test"] < FEWEST_TEST_PAIRS:
                observer.note(
                    f"A gain takes 2 seeds and {FEWEST_TEST_PAIRS} unseen test pairs to show, so with {seeds} and "
                    f"{held_out['test']:,} the verdict will be no_gain. The scores are still measured."
                )
            pairs = {NOISE: set_up.noise_pairs(run, generated), AUGMENTED: finished.pairs(run, "generated")}
            run_students([(bench, pairs)], seeds, cluster, observer)
            results, pool = Results(bench, seeds, scorer), finished.responses(run)
            scorer.expect([*pool, *results.replies(ARMS)], results.references)
            arms = {arm: results.row(arm) | {"tuning": tuned(bench, arm)} for arm in ARMS}
            arms["random"] = results.random_row(pool)
            found = {"arms": arms, "differences": differences(results)}
            verdict = decide(found["differences"], held_out["test"])
        record = {
            "format_version": FORMAT_VERSION,
            **verdict._asdict(),
            "advice": ADVICE[verdict.verdict],
            "seeds": seeds,
            "held_out": held_out,
            **found,
            "corpus": _described(run, generated, bench, cluster),
            "student": {key: asdict(bench.recipe)[key] for key in ("text", "network", "train", "decode")},
            "rows_digest": rows,
            "vectors": source,
            "seconds": round(time.monotonic() - started, 1),
        }
        _log(record, run, read_json(run.manifest)["id"], summary["mlflow_run_id"], observer)
        write_report(run, summary, record)
        write_json(run.verdict, record)
        bench.clear_work()
        return record


def _described(run: RunFolder, generated: int, bench: Bench, cluster: Cluster) -> dict[str, Any] | None:
    recipe = finished.recipe_of(run)
    corpus = describe(run, recipe.scheme, generated)
    # Only a generator that has had contexts hidden can score relevance.
    if corpus and not recipe.distil.relevance and recipe.network.context_dropout:
        steps, gpu = [row["step"] for row in corpus["by_step"]], bench.gpu
        work = map_shards(lambda _: relevance_of_steps(run, generated, steps, gpu), [0], cluster, bench.work / "tries")
        for row, relevance in zip(corpus["by_step"], dict(work)[0], strict=True):
            row["relevance"] = relevance
    return corpus


def _log(record: dict[str, Any], run: RunFolder, run_id: str, parent: str | None, observer: Observer) -> None:
    """One MLflow run for each arm, under the run that `augment` logged."""
    tags = {"dialaug.folder": str(run.path), "dialaug.verdict": record["verdict"]}
    tags |= {"mlflow.parentRunId": parent} if parent else {}
    for arm, row in record["arms"].items():
        own_id = f"{run_id}-{record['rows_digest'][:8]}-{record['seeds']}-{SCHEDULE}-{arm}"
        params = {"arm": arm, "seeds": record["seeds"]}
        if "tuning" in row:
            params["dropout"] = row["tuning"][0]["dropout"]
        by_seed = {f"seed_{seed}": scores for seed, scores in enumerate(row["seeds"])}
        tracker = Tracker(own_id, f"{run.path.name}/{arm}", params, tags, observer.note)
        if not tracker.close("FINISHED", [], dict(figures(row | by_seed))):
            break
