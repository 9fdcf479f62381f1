"""The flags that several commands share."""

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Annotated, Any

import typer

from dialaug.errors import InputError

Command = Callable[..., None]


def _optional(kind: Any, *names: str, **details: Any) -> Any:
    return Annotated[kind | None, typer.Option(*names, **details)]


Corpus = Annotated[list[str], typer.Argument(metavar="CORPUS...", help="Files, folders or globs of dialogues.")]
Run = Annotated[str, typer.Argument(metavar="RUN", help="A finished run folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Workers = Annotated[
    int | None, typer.Option(help="The most workers at once.", show_default="one for each GPU, or core")
]
Folder = Annotated[str, typer.Option("-o", "--output", metavar="DIR", help="The folder to write.")]
Items = Annotated[int, typer.Option(help="How many to draw from each system.")]
Seed = Annotated[int, typer.Option(help="The same seed draws the same items.")]

AUGMENTING = {
    "n": _optional(int, "-n", help="New pairs for each training pair; 0 only trains.", show_default="10"),
    "scheme": _optional(str, help="1-n: new responses. n-1: new queries. n-n: both.", show_default="n-n"),
    "model": _optional(
        str, help="cvae-gan, cvae, dagan, nae, s2s; for conversations hred, vhred, d-gan.", show_default="cvae-gan"
    ),
    "size": _optional(
        str, help="auto: fitted to the corpus. paper: Li et al.'s. tiny: for tests.", show_default="auto"
    ),
    "base_model": _optional(
        str,
        metavar="NAME|none",
        help="A Hugging Face causal language model, by name or folder, to start from.",
        show_default="distilgpt2 for English, if it takes under an hour",
    ),
    "turns": _optional(int, metavar="K", help="Go on with each conversation for K new turns."),
    "seed": _optional(int, help="The same seed gives the same rows.", show_default="0"),
    "workers": Workers,
    "valid": _optional(str, metavar="FILE", help="Validation pairs, instead of a split."),
    "test": _optional(str, metavar="FILE", help="Test pairs, instead of a split."),
    "max_pairs": _optional(int, help="Use a seeded sample of this many training pairs."),
    "config": _optional(str, metavar="FILE.yaml", help="Settings, as in a run's config.yaml."),
    "settings": _optional(list[str], "--set", metavar="KEY=VALUE", help="One setting; may be repeated."),
}
STUDYING = {name: AUGMENTING[name] for name in ("n", "size", "workers", "valid", "test", "config")}

_READING_HELP = {
    "layout": "The files' layout, where it cannot be told from them.",
    "query_column": "The column of queries: a name, or a number from 1 if there is no header.",
    "response_column": "The column of responses.",
    "context_column": "The column of earlier turns.",
    "turns_column": "The column that lists a whole dialogue's turns.",
    "text_column": "The column of utterances, where each row is one.",
    "speaker_column": "The column that says who speaks.",
    "dialogue_column": "The column that says which dialogue a row is in.",
    "separator": "What stands between columns or turns.",
    "encoding": "The text encoding, if not UTF-8.",
}
READING = {name: _optional(str, help=text, rich_help_panel="Reading") for name, text in _READING_HELP.items()}


def taking(shared: dict[str, Any]) -> Callable[[Command], Command]:
    """Give a command the `shared` flags in place of its `**flags`. Its help lists them after the required ones."""

    def decorate(command: Command) -> Command:
        own = [one for one in signature(command).parameters.values() if one.kind != Parameter.VAR_KEYWORD]
        added = [
            Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=None, annotation=kind)
            for name, kind in shared.items()
        ]
        ordered = sorted([*added, *own], key=lambda one: one.default is not Parameter.empty)
        command.__signature__ = signature(command).replace(parameters=ordered)  # type: ignore[attr-defined]
        return command

    return decorate


def keywords(flags: dict[str, Any]) -> dict[str, Any]:
    """The AUGMENTING flags as the Python functions take them."""
    return flags | {"settings": dict(map(_assignment, flags["settings"] or []))}


def _assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as distil.jaccard=0.7, not {text!r}.")
    return key.strip(), value
