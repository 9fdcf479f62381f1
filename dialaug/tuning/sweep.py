"""A sweep's folder, its trials under Ray Tune, and what they add up to."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa
import yaml

from dialaug.cluster.session import Cluster, connected
from dialaug.cluster.tune import search
from dialaug.corpus.claims import claimed, require_ours
from dialaug.corpus.intake import take_in
from dialaug.corpus.run_folder import RunFolder
from dialaug.corpus.splits import SPLITS
from dialaug.corpus.storage import (
    FORMAT_VERSION,
    Place,
    read_versioned,
    remove,
    scratch,
    write_json,
    write_table,
    write_text,
)
from dialaug.errors import DialaugError, InputError
from dialaug.order import Order
from dialaug.plan import Plan
from dialaug.progress import Observer
from dialaug.recipe import Facts, Flat, checked, resolve
from dialaug.report.sweep_report import write_sweep_report
from dialaug.text.pairs import IN_CONTEXT
from dialaug.tracking import Tracker
from dialaug.tuning.space import Space
from dialaug.tuning.trial import RUNGS, Trials, name_of

_MARKER, _RESULT = "sweep.json", "trials.json"


def tune(
    sources: dict[str, Any], folder: Place, request: Flat, space: Space, workers: int | None, observer: Observer
) -> dict[str, Any]:
    """`sources` has the corpus, valid and test, and `request` the settings that all trials share."""
    require_ours(folder, _MARKER, "sweep")
    for key in space.domains:
        if not all(resolve(request | {key: value}, Facts()).n for value in space.landmarks(key)):
            raise InputError("a sweep needs an n of 1 or more.")
    with scratch() as spool:
        options = resolve(request, Facts()).input
        intake = take_in(sources["corpus"], options, spool, sources["valid"], sources["test"], folder)
        asked = {"corpus_digest": intake.digest, "request": request, **space.described()}
        record = read_versioned(folder / _MARKER) if (folder / _MARKER).exists() else None
        if record and record["asked"] != asked:
            raise InputError(f"{folder} holds a sweep of another corpus, space or settings. Choose another -o.")
        if (folder / _RESULT).exists() and not (before := read_versioned(folder / _RESULT))["failed"]:
            observer.note("This sweep is already finished.")
            return before
        plan = Plan(Order(RunFolder(folder), request, intake, workers, None, None, None), observer)
        with connected(workers, needs_ray=True) as cluster:
            if not record:
                manifest = plan.fit(cluster.facts())
                record = {key: manifest[key] for key in ("format_version", "id", "facts")}
                record |= {"asked": asked, "base_model": plan.recipe.base_model}
                plan.check_base()
            return _sweep(plan, record, space, cluster, observer)


def _sweep(plan: Plan, record: dict[str, Any], space: Space, cluster: Cluster, observer: Observer) -> dict[str, Any]:
    order, folder = plan.order, plan.order.run.path
    shared = {"base_model": record.get("base_model")} | order.request  # format 2 chose none
    # The trials read a copy of the pairs that is already split and sampled.
    own = {key: value for key, value in shared.items() if not key.startswith(("input.", "max_pairs"))}
    facts = Facts(**record["facts"])
    trials = Trials(folder, own, replace(facts, gpus=min(1, facts.gpus), cpus=1), cluster.alone())
    defaults = {key: trials.recipe({}).flat()[key] for key in space.domains}
    with claimed(folder):
        cluster.require_shared(folder)
        write_json(folder / _MARKER, record)
        for number, split in enumerate(SPLITS):
            if not trials.corpus(split).exists():
                tables = plan.corpus.tables(plan.corpus.splits == number)
                write_table(trials.corpus(split), pa.concat_tables(table.select(IN_CONTEXT) for table in tables))
        rows = _run(trials, space, defaults, record["id"], cluster, observer)
        found = {"format_version": FORMAT_VERSION, "space": space.described(), **rows}
        write_text(
            folder / "best.yaml", yaml.safe_dump(shared | trials.needed(found["best"]["settings"]), allow_unicode=True)
        )
        write_sweep_report(folder, found)
        write_json(folder / _RESULT, found)
        for used in ("draws", "claims") if not found["failed"] else ():
            remove(folder / used)
    return found


def _run(
    trials: Trials, space: Space, defaults: Flat, sweep_id: str, cluster: Cluster, observer: Observer
) -> dict[str, Any]:
    tags = {"dialaug.folder": str(trials.folder)}
    parent = Tracker(
        sweep_id, trials.folder.name, trials.request | {"searched": ", ".join(defaults)}, tags, observer.note
    )
    rows: dict[str, dict[str, Any]] = {}
    ended = 0

    def losses(config: Flat) -> Iterator[float]:
        settings = checked(config)
        # The defaults are the yardstick, so they run to the end before they report.
        return iter(list(trials.losses(settings))) if settings == defaults else trials.losses(settings)

    def on_end(config: Flat, error: str | None) -> None:
        nonlocal ended
        settings, ended = checked(config), ended + 1
        row = rows[name_of(settings)] = _row(settings, trials.results(settings), error)
        if error:
            observer.note(f"The trial with {settings} failed: {error}")
        _log(row, trials.parameters(settings), sweep_id, parent, tags)
        observer.advance(ended, "best loss {valid_loss:.4f}".format(**best) if (best := _best(rows)) else "")

    observer.begin("trials", space.count())
    try:
        search(losses, space.domains, defaults, space.trials, RUNGS, trials.recipe({}).seed, cluster, on_end)
        if not (best := _best(rows)):
            raise DialaugError(f"no trial finished: {next(row['error'] for row in rows.values() if row['error'])}")
    except BaseException as error:
        parent.abandon(error)
        raise
    first = rows[name_of(defaults)]
    metrics = {"best_valid_loss": best["valid_loss"], "default_valid_loss": first["valid_loss"]}
    return {
        "best": best,
        "default": first,
        "failed": sum(row["status"] == "failed" for row in rows.values()),
        "trials": sorted(rows.values(), key=lambda row: (row["valid_loss"] or 1e9, row["early_loss"] or 1e9)),
        "mlflow_run_id": parent.close("FINISHED", [], {key: value for key, value in metrics.items() if value}),
    }


def _row(settings: Flat, results: list[dict[str, Any]], error: str | None) -> dict[str, Any]:
    whole = len(results) == RUNGS
    return {
        "name": name_of(settings),
        "settings": settings,
        "status": "finished" if whole else "failed" if error else "stopped",
        "early_loss": results[0]["valid_loss"] if results else None,
        "valid_loss": results[-1]["valid_loss"] if whole else None,
        "generated": results[-1]["generated"] if whole else None,
        "seconds": round(sum(result["seconds"] for result in results), 1),
        "error": error,
    }


def _best(rows: dict[str, dict[str, Any]]) -> dict[str, Any] | None:
    return min((row for row in rows.values() if row["valid_loss"]), key=lambda row: row["valid_loss"], default=None)


def _log(row: dict[str, Any], params: Flat, sweep_id: str, parent: Tracker, tags: dict[str, str]) -> None:
    """The trial's id is a hash of its settings, so a resumed sweep finds its runs again."""
    if parent_id := parent.opened():
        own_tags = tags | {"mlflow.parentRunId": parent_id, "dialaug.status": row["status"]}
        child = Tracker(f"{sweep_id}-{row['name']}", row["name"], params, own_tags, lambda _: None)
        metrics = {
            key: row[key] for key in ("early_loss", "valid_loss", "generated", "seconds") if row[key] is not None
        }
        child.close("FAILED" if row["status"] == "failed" else "FINISHED", [], metrics)
