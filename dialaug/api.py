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

from dialaug.errors import InputError, PathLike, explaining_storage, local_path, require_count

if TYPE_CHECKING:
    from dialaug.conversation import Conversation
    from dialaug.corpus.run_folder import RunFolder
    from dialaug.progress import Observer


@explaining_storage()
def augment(
    corpus: Any,
    output: PathLike,
    *,
    n: int | None = None,
    scheme: str | None = None,
    model: str | None = None,
    size: str | None = None,
    base_model: PathLike | None = None,
    turns: int | None = None,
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
            `valid` and `test` take the same. Any path may be an s3:// address.
        base_model: A Hugging Face model's name or folder, or "none" to learn from the corpus alone.
        settings: What `--set` takes, such as {"distil.jaccard": 0.7}.
        progress: Show progress on standard error, as the command does.
        reading: How to read the corpus: `layout`, `query_column`, `response_column` and so on.

    Returns:
        The content of summary.json or, for a dry run, the recipe, the counts and an estimate.

    Raises:
        InputError: For a bad file or setting, before any training starts.
    """
    started = time.monotonic()
    from dialaug.corpus.run_folder import RunFolder
    from dialaug.order import lasting_place, place_order

    flags = {"n": n, "scheme": scheme, "model": model, "size": size, "seed": seed, "max_pairs": max_pairs}
    request = _request(config, settings, flags | {"base_model": base_model, "generate.turns": turns}, reading)
    spool = tempfile.TemporaryDirectory(prefix="dialaug-")
    with spool as folder, _observer(progress) as observer:
        observer.begin("prepare")
        sources, run = {"corpus": corpus, "valid": valid, "test": test}, RunFolder(lasting_place(output))
        order = place_order(sources, run, request, workers, generator, Path(folder))
        if run.summary.exists() and not dry_run:
            observer.note("This run is already finished.")
            run.clear_work()
            return run.read_summary()
        from dialaug import job

        return job.dry_run(order, observer) if dry_run else job.augment(order, observer, started, spool.cleanup)


@explaining_storage()
def tune(
    corpus: Any,
    output: PathLike,
    *,
    space: PathLike | Mapping[str, Any],
    n: int | None = None,
    scheme: str | None = None,
    model: str | None = None,
    size: str | None = None,
    base_model: PathLike | None = None,
    turns: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    valid: Any = None,
    test: Any = None,
    max_pairs: int | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: bool = False,
    **reading: Any,
) -> dict[str, Any]:
    """Search `space` for the settings whose data gives a student the lowest validation loss.

    `space` is a YAML file, or what one would hold. The other keywords are those of `augment`, and hold
    for every trial. Writes best.yaml to the folder `output`, and returns the content of its trials.json.
    """
    from dialaug.corpus.storage import reachable
    from dialaug.order import lasting_place
    from dialaug.tuning.space import Space

    require_count("--workers", workers)
    flags = {"n": n, "scheme": scheme, "model": model, "size": size, "seed": seed, "max_pairs": max_pairs}
    request = _request(config, settings, flags | {"base_model": base_model, "generate.turns": turns}, reading)
    searched = Space.read(space if isinstance(space, Mapping) else reachable(space, "--space"))
    with _observer(progress) as observer:
        observer.begin("prepare")
        from dialaug.tuning import sweep

        sources = {"corpus": corpus, "valid": valid, "test": test}
        return sweep.tune(sources, lasting_place(output), request, searched, workers, observer)


@explaining_storage()
def chat(run: PathLike, *, seed: int = 0) -> "Conversation":
    """Start a conversation with a run's generator. Its `say(text, replies=1)` returns a list of replies."""
    from dialaug.conversation import Conversation
    from dialaug.corpus.storage import reachable
    from dialaug.recipe import checked

    return Conversation(reachable(run, "RUN"), checked({"seed": seed})["seed"])


def inspect(corpus: Any, **reading: Any) -> dict[str, Any]:
    """Say what `augment` would read from `corpus`: its layout, counts, first pair and rejected rows."""
    from dialaug.corpus import intake
    from dialaug.recipe import Recipe, checked

    return intake.inspect(corpus, Recipe.of(checked({"input": _given(reading)})).input)


@explaining_storage()
def export(
    run: PathLike, output: PathLike, *, format: str | None = None, stage: str | None = None, overwrite: bool = False
) -> dict[str, Any]:
    """Write a finished run's corpus to a file, generated rows first. Returns the files and the counts.

    With no `format`, a file that ends in .csv or .tsv gets that format, and any other JSON lines.
    A `stage`, "first" or "last", gives the rows for that stage of the training that `evaluate` tests.
    """
    from dialaug.corpus import export as exports
    from dialaug.corpus.storage import reachable

    ending = Path(str(output).lower().removesuffix(".gz")).suffix[1:]
    format = format or (ending if ending in ("csv", "tsv") else "jsonl")
    return asdict(
        exports.export(reachable(run, "RUN"), format, reachable(output, "-o"), stage=stage, overwrite=overwrite)
    )


@explaining_storage()
def evaluate(
    run: PathLike,
    *,
    seeds: int = 3,
    vectors: PathLike | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Train a model with and without a run's new rows, and say which is better. Returns verdict.json's content.

    Calling again resumes, and more `seeds` add to those already trained.
    """
    require_count("--seeds", seeds, 100)
    require_count("--workers", workers)
    folder = _finished(run)
    with _observer(progress) as observer:
        observer.begin("prepare")
        from dialaug import comparison

        return comparison.evaluate(
            folder, seeds, local_path(vectors, "--vectors") if vectors else None, workers, observer
        )


def score(
    hypotheses: PathLike | Sequence[str],
    references: PathLike | Sequence[str],
    *,
    tokenizer: str | None = None,
    encoding: str = "utf-8-sig",
    vectors: PathLike | None = None,
) -> dict[str, Any]:
    """BLEU-1 to 4 and Distinct-1 to 4, from 0 to 100, of two lists of texts or two files with a text a line.

    `vectors`, a file of word vectors or a run to learn them from, adds Greedy, Average and Extrema.
    """
    from dialaug.corpus.aligned import aligned_lines
    from dialaug.evaluation.text_metrics import text_scores

    texts = aligned_lines(hypotheses, references, encoding)
    if vectors is None:
        return text_scores(*texts, tokenizer)
    from dialaug.evaluation.embedding_metrics import TextScorer
    from dialaug.evaluation.finished import utterances

    source = local_path(vectors, "--vectors")
    return TextScorer(utterances(_finished(source)) if source.is_dir() else source, tokenizer)(*texts)


@explaining_storage()
def rate_quality(
    runs: PathLike | Sequence[PathLike], output: PathLike, *, items: int = 200, seed: int = 0
) -> dict[str, Any]:
    """Make a blind page on which people rate the runs' generated pairs, `items` of each."""
    from dialaug.studies import rating

    require_count("--items", items, 10_000)
    folders = [_finished(run) for run in _several(runs)]
    return rating.quality(folders, local_path(output, "-o").resolve(), items, seed)


@explaining_storage()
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
    return rating.preference(_finished(run), arms, local_path(output, "-o").resolve(), items, seed)


def rate_tally(study: PathLike, answers: PathLike | Sequence[PathLike] = ()) -> dict[str, Any]:
    """Sum up the answers to a rating study: those named, or else those in its folder."""
    from dialaug.studies.tally import tally

    return tally(Path(study), [Path(file) for file in _several(answers)])


@explaining_storage()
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
    """Run `table3`, `distillation` or `curve` of Li et al., or `table1` of Su et al., for each size in `max_pairs`.

    `options` go to `augment`: `n`, `size`, `valid`, `test`, `config` and the reading flags.
    """
    from dialaug.order import lasting_place
    from dialaug.studies import reproduction

    require_count("--seeds", seeds, 100)
    require_count("--workers", workers)
    sizes: Sequence[int | None] = sorted(set(max_pairs)) if isinstance(max_pairs, Sequence) else [max_pairs]
    if study == "curve" and len(sizes) < 2:
        raise InputError("the curve needs several sizes, such as --max-pairs 5000,20000,50000.")
    one_run = partial(augment, corpus, workers=workers, progress=progress, **options)
    folder = lasting_place(output)
    return reproduction.reproduce(study, folder, sizes, seeds, workers, one_run, partial(_observer, progress))


def _request(
    config: PathLike | None, settings: Mapping[str, Any] | None, flags: Mapping[str, Any], reading: Mapping[str, Any]
) -> dict[str, Any]:
    from dialaug.corpus.storage import reachable
    from dialaug.recipe import checked, overridden, read_config

    chosen = checked(settings or {}) | checked(_given(flags)) | checked({"input": _given(reading)})
    return overridden({} if config is None else read_config(reachable(config, "--config")), chosen)


def _finished(run: PathLike) -> "RunFolder":
    from dialaug.corpus.run_folder import RunFolder
    from dialaug.corpus.storage import reachable

    folder = RunFolder(reachable(run, "RUN"))
    folder.read_summary()
    return folder


def _several(paths: PathLike | Sequence[PathLike]) -> Sequence[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def _observer(progress: bool) -> AbstractContextManager["Observer"]:
    from dialaug.progress import Observer
    from dialaug.terminal.bars import Bars

    return Bars() if progress else nullcontext(Observer())


def _given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
