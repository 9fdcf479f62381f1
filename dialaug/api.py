"""The commands as Python functions. Each imports what it needs when called, so importing is instant."""

import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dialaug.errors import InputError, local_path, require_count

if TYPE_CHECKING:
    from dialaug.corpus.run_folder import RunFolder
    from dialaug.progress import Observer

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
    from dialaug.recipe import checked, overridden, read_config

    flags = {"n": n, "scheme": scheme, "model": model, "size": size, "seed": seed, "max_pairs": max_pairs}
    chosen = checked(settings or {}) | checked(_given(flags)) | checked({"input": _given(reading)})
    request = overridden(read_config(Path(config)) if config is not None else {}, chosen)
    spool = tempfile.TemporaryDirectory(prefix="dialaug-")
    with spool as folder, _observer(progress) as observer:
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


def export(run: PathLike, output: PathLike, *, format: str | None = None, overwrite: bool = False) -> dict[str, Any]:
    """Write a finished run's corpus to a file, generated rows first. Returns the files and the counts.

    With no `format`, a file that ends in .csv or .tsv gets that format, and any other JSON lines.
    """
    from dialaug.corpus import export as exports

    ending = Path(str(output).lower().removesuffix(".gz")).suffix[1:]
    format = format or (ending if ending in ("csv", "tsv") else "jsonl")
    return asdict(exports.export(local_path(run, "RUN"), format, local_path(output, "-o"), overwrite=overwrite))


def evaluate(run: PathLike, *, seeds: int = 3, workers: int | None = None, progress: bool = False) -> dict[str, Any]:
    """Train a model with and without a run's new rows, and say which is better. Returns verdict.json's content.

    Calling again resumes, and more `seeds` add to those already trained.
    """
    require_count("--seeds", seeds, 100)
    require_count("--workers", workers)
    folder = _finished(run)
    with _observer(progress) as observer:
        observer.begin("prepare")
        from dialaug import comparison

        return comparison.evaluate(folder, seeds, workers, observer)


def score(
    hypotheses: PathLike | Sequence[str],
    references: PathLike | Sequence[str],
    *,
    tokenizer: str | None = None,
    encoding: str = "utf-8-sig",
) -> dict[str, Any]:
    """BLEU-1 to 4 and Distinct-1 to 4, from 0 to 100, of two lists of texts or two files with a text a line."""
    from dialaug.corpus.aligned import aligned_lines
    from dialaug.evaluation.text_metrics import text_scores

    return text_scores(*aligned_lines(hypotheses, references, encoding), tokenizer)


def rate_quality(
    runs: PathLike | Sequence[PathLike], output: PathLike, *, items: int = 200, seed: int = 0
) -> dict[str, Any]:
    """Make a blind page on which people rate the runs' generated pairs, `items` of each."""
    from dialaug.studies import rating

    require_count("--items", items, 10_000)
    folders = [_finished(run) for run in ([runs] if isinstance(runs, str | os.PathLike) else runs)]
    return rating.quality(folders, local_path(output, "-o"), items, seed)


def rate_preference(
    run: PathLike,
    output: PathLike,
    *,
    arms: Sequence[str] = ("raw", "augmented"),
    items: int = 200,
    seed: int = 0,
) -> dict[str, Any]:
    """Make a blind page on which people choose between the replies of two of an evaluated run's students."""
    from dialaug.studies import rating

    require_count("--items", items, 10_000)
    return rating.preference(_finished(run), arms, local_path(output, "-o"), items, seed)


def rate_tally(study: PathLike, answers: Sequence[PathLike] = ()) -> dict[str, Any]:
    """Sum up the answers to a rating study: those named, or else those in its folder."""
    from dialaug.studies.tally import tally

    return tally(Path(study), [Path(file) for file in answers])


def reproduce(
    study: str,
    corpus: Any,
    output: PathLike,
    *,
    max_pairs: int | Sequence[int] | None = None,
    seeds: int = 1,
    workers: int | None = None,
    progress: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Run `table3`, `distillation` or `curve` of Li et al. on a corpus, once for each size in `max_pairs`.

    `options` go to `augment`: `n`, `size`, `valid`, `test`, `config` and the reading flags.
    """
    from dialaug.studies import reproduction

    require_count("--seeds", seeds, 100)
    require_count("--workers", workers)
    sizes: Sequence[int | None] = sorted(set(max_pairs)) if isinstance(max_pairs, Sequence) else [max_pairs]
    if study == "curve" and len(sizes) < 2:
        raise InputError("the curve needs several sizes, such as --max-pairs 5000,20000,50000.")
    one_run = partial(augment, corpus, workers=workers, progress=progress, **options)
    folder = local_path(output, "-o").resolve()
    return reproduction.reproduce(study, folder, sizes, seeds, workers, one_run, partial(_observer, progress))


def _finished(run: PathLike) -> "RunFolder":
    from dialaug.corpus.run_folder import RunFolder

    folder = RunFolder(local_path(run, "RUN").resolve())
    folder.read_summary()
    return folder


def _observer(progress: bool) -> AbstractContextManager["Observer"]:
    from dialaug.progress import Observer
    from dialaug.terminal.bars import Bars

    return Bars() if progress else nullcontext(Observer())


def _given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
