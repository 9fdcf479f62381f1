"""The command line: flags in, messages out. Only `main` exits."""

import io
import json
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer

import dialaug
from dialaug.cli.flags import (
    AUGMENTING,
    READING,
    STUDYING,
    AsJson,
    Corpus,
    Folder,
    Items,
    Run,
    Seed,
    Workers,
    keywords,
    taking,
)
from dialaug.errors import DialaugError, InputError
from dialaug.terminal import scores, talk, views
from dialaug.terminal.text import printable

app = typer.Typer(
    help="Train a generator on a small dialogue corpus, and write a corpus n times larger.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
rate = typer.Typer(help="Blind rating studies with people.", no_args_is_help=True)
app.add_typer(rate, name="rate")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"dialaug {version('dialaug')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command()
@taking(AUGMENTING | READING)
def augment(
    corpus: Corpus,
    output: Annotated[str, typer.Option("-o", "--output", metavar="RUN", help="The run folder to write or resume.")],
    generator: Annotated[str | None, typer.Option(metavar="OTHER_RUN", help="Reuse that run's generator.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the recipe, counts, time and disk space.")] = False,
    as_json: AsJson = False,
    **flags: Any,
) -> None:
    """Train a generator on CORPUS and write n new pairs for each real one. Run it again to resume."""
    result = dialaug.augment(corpus, output, generator=generator, dry_run=dry_run, progress=True, **keywords(flags))
    if as_json:
        _print_json(result)
    elif dry_run:
        views.show_dry_run(result)
    else:
        views.show_run(result, output)


@app.command()
@taking(AUGMENTING | READING)
def tune(
    corpus: Corpus,
    output: Annotated[str, typer.Option("-o", "--output", metavar="SWEEP", help="The folder to write or resume.")],
    space: Annotated[str, typer.Option(metavar="FILE.yaml", help="What to search, as in tune_spaces/.")],
    as_json: AsJson = False,
    **flags: Any,
) -> None:
    """Search for the settings whose data teaches a model most, and write best.yaml. Run it again to resume."""
    found = dialaug.tune(corpus, output, space=space, progress=True, **keywords(flags))
    _print_json(found) if as_json else scores.show_sweep(found, output)


@app.command()
def chat(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run folder, or its generator's.")],
    replies: Annotated[
        int, typer.Option(min=1, max=100, help="Different replies to show; the first is remembered.")
    ] = 1,
    seed: Annotated[int, typer.Option(help="The same seed gives the same replies.")] = 0,
) -> None:
    """Talk to RUN's generator, a line at a time. An empty line starts a new conversation."""
    talk.talk(dialaug.chat(run, seed=seed), replies)


@app.command()
@taking(READING)
def inspect(corpus: Corpus, as_json: AsJson = False, **flags: Any) -> None:
    """Show what would be read from CORPUS: layout, dialogues, pairs and rejected rows."""
    (_print_json if as_json else views.show_inspection)(dialaug.inspect(corpus, **flags))


@app.command()
def export(
    run: Run,
    output: Annotated[str, typer.Option("-o", "--output", metavar="FILE", help="The file to write.")],
    format: Annotated[
        str | None,
        typer.Option(help="jsonl, csv, tsv, openai, sharegpt or parallel.", show_default="by FILE's ending"),
    ] = None,
    stage: Annotated[
        str | None,
        typer.Option(metavar="first|last", help="The rows for one stage of the training that `evaluate` tests."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE if it exists.")] = False,
) -> None:
    """Write a run's corpus to one file: the generated pairs first, the real ones last."""
    views.show_export(dialaug.export(run, output, format=format, stage=stage, overwrite=overwrite))


@app.command()
def evaluate(
    run: Run,
    seeds: Annotated[int, typer.Option(help="Models to train for each arm.")] = 3,
    vectors: Annotated[
        str | None, typer.Option(metavar="FILE", help="GloVe or word2vec text.", show_default="learned from RUN")
    ] = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Find out whether training on RUN beats training on its real pairs alone. Run it again to resume."""
    found = dialaug.evaluate(run, seeds=seeds, vectors=vectors, workers=workers, progress=True)
    _print_json(found) if as_json else scores.show_verdict(found, run)


@app.command()
def score(
    hypotheses: Annotated[Path, typer.Argument(help="A text file with a reply on each line.")],
    references: Annotated[Path, typer.Argument(help="The true replies, line for line.")],
    tokenizer: Annotated[
        str | None, typer.Option(help="13a, zh, char or none.", show_default="by the references' script")
    ] = None,
    encoding: Annotated[str, typer.Option(help="The files' text encoding.", show_default="UTF-8")] = "utf-8-sig",
    vectors: Annotated[
        str | None,
        typer.Option(metavar="FILE|RUN", help="Word vectors, or a run to learn them from: adds embedding metrics."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Give BLEU-1 to 4 and Distinct-1 to 4 for two text files."""
    found = dialaug.score(hypotheses, references, tokenizer=tokenizer, encoding=encoding, vectors=vectors)
    (_print_json if as_json else scores.show_scores)(found)


@app.command()
@taking(STUDYING | READING)
def reproduce(
    study: Annotated[str, typer.Argument(help="table3, distillation or curve (Li et al.); table1 (Su et al.).")],
    corpus: Corpus,
    output: Folder,
    max_pairs: Annotated[
        str | None,
        typer.Option(metavar="N[,N...]", help="Training pairs to use; several sizes for the curve."),
    ] = None,
    seeds: Annotated[int, typer.Option(help="Models to train for each cell.")] = 1,
    **flags: Any,
) -> None:
    """Run one of the papers' experiments on CORPUS, and write its tables and plots. Run it again to resume."""
    try:
        sizes = [int(part) for part in max_pairs.split(",")] if max_pairs else None
    except ValueError:
        raise InputError(f"--max-pairs takes whole numbers between commas, not {max_pairs!r}.") from None
    dialaug.reproduce(study, corpus, output, max_pairs=sizes, seeds=seeds, progress=True, **flags)
    scores.show_reproduction(study, output)


@rate.command()
def quality(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Finished run folders.")],
    output: Folder,
    items: Items = 200,
    seed: Seed = 0,
) -> None:
    """Make a page on which people rate generated pairs, mixed with real ones."""
    scores.show_study(dialaug.rate_quality(runs, output, items=items, seed=seed))


@rate.command()
def preference(
    run: Run,
    output: Folder,
    arms: Annotated[tuple[str, str], typer.Option(help="Two of raw, noise and augmented.")] = ("raw", "augmented"),
    items: Items = 200,
    seed: Seed = 0,
) -> None:
    """Make a page on which people choose between two models' replies. RUN must have been evaluated."""
    scores.show_study(dialaug.rate_preference(run, output, arms=arms, items=items, seed=seed))


@rate.command()
def tally(
    study: Annotated[Path, typer.Argument(metavar="DIR", help="The study's folder.")],
    answers: Annotated[list[Path] | None, typer.Argument(help="Raters' files.", show_default="those in DIR")] = None,
    as_json: AsJson = False,
) -> None:
    """Sum up the raters' answers, with intervals and agreement."""
    (_print_json if as_json else scores.show_tally)(dialaug.rate_tally(study, answers or []))


def _print_json(value: dict[str, Any]) -> None:
    typer.echo(json.dumps(value, indent=2, ensure_ascii=False).encode())


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="dialaug")
    except DialaugError as error:
        print(f"dialaug: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
