"""The commands as Python functions. Each imports what it needs when called, so `import dialaug` is instant."""

import os
import tempfile
import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]


def augment(
    corpus: Any,
    output: PathLike,
    *,
    n: int | None = None,
    scheme: str | None = None,
    model: str | None = None,
    size: str | None = None,
    seed: int | None = None,
    workers: int | None = None,
    valid: Any = None,
    test: Any = None,
    max_pairs: int | None = None,
    generator: PathLike | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    dry_run: bool = False,
    progress: bool = False,
    **reading: Any,
) -> dict[str, Any]:
    """Train a generator on `corpus` and write n new pairs for each training pair to the folder `output`.

    The keywords are the flags of `dialaug augment`; one left at None has the command's default.
    Calling again with the same arguments resumes.

    Args:
        corpus: A path, a list of paths, a list of pairs or dialogues, an Arrow table or a Ray Dataset.
            `valid` and `test` take the same.
        settings: What `--set` takes, such as {"distil.jaccard": 0.7}.
        progress: Show progress on standard error, as the command does.
        reading: How to read the corpus: `layout`, `query_column`, `response_column` and so on.

    Returns:
        The content of summary.json or, for a dry run, the recipe, the counts and an estimate.

    Raises:
        InputError: For a bad file or setting, before any training starts.
    """
    started = time.monotonic()
    from dialaug.corpus.storage import read_versioned
    from dialaug.order import place_order
    from dialaug.progress import Observer
    from dialaug.recipe import checked, read_config
    from dialaug.terminal.bars import Bars

    flags = {"n": n, "scheme": scheme, "model": model, "size": size, "seed": seed, "max_pairs": max_pairs}
    request = read_config(Path(config)) if config is not None else {}
    request |= checked(settings or {}) | checked(_given(flags)) | checked({"input": _given(reading)})
    spool = tempfile.TemporaryDirectory(prefix="dialaug-")
    with spool as folder, Bars() if progress else nullcontext(Observer()) as observer:
        observer.begin("prepare")
        sources = {"corpus": corpus, "valid": valid, "test": test}
        order = place_order(sources, output, request, workers, generator, Path(folder))
        if dry_run:
            from dialaug.plan import Plan

            return Plan(order).dry_run()
        if order.run.summary.exists():
            observer.note("This run is already finished.")
            order.run.clear_work()
            return read_versioned(order.run.summary)
        from dialaug.job import run_job

        return run_job(order, observer, started, spool.cleanup)


def inspect(corpus: Any, **reading: Any) -> dict[str, Any]:
    """Say what `augment` would read from `corpus`: its layout, counts, first pair and rejected rows."""
    from dialaug.corpus import intake
    from dialaug.recipe import Recipe, checked

    return intake.inspect(corpus, Recipe.of(checked({"input": _given(reading)})).input)


def export(
    run: PathLike, output: PathLike, *, format: str | None = None, overwrite: bool = False
) -> dict[str, Any]:
    """Write a finished run's corpus to a file, generated rows first. Returns the files and the counts.

    With no `format`, a file that ends in .csv or .tsv gets that format, and any other JSON lines.
    """
    from dialaug.corpus import export as exports
    from dialaug.order import local_path

    ending = Path(str(output).lower().removesuffix(".gz")).suffix[1:]
    format = format or (ending if ending in ("csv", "tsv") else "jsonl")
    return asdict(
        exports.export(local_path(run, "RUN"), format, local_path(output, "-o"), overwrite=overwrite)
    )


def _given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
