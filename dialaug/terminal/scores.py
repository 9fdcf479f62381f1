"""Scores, verdicts and tallies, for people to read."""

import shlex
from pathlib import Path
from typing import Any

from dialaug.terminal.text import duration, inside, printable, say, show_rows

_ARM_COLUMNS = {
    "loss_per_character": ("Loss/char", 3),
    "perplexity": ("Perplexity", 1),
    "recall_at_1": ("R@1/10", 1),
    "bleu_2": ("BLEU-2", 2),
    "distinct_2": ("Distinct-2", 2),
}


def show_verdict(found: dict[str, Any], run: str) -> None:
    if found["arms"]:
        rows = [
            [
                name,
                *(f"{arm[key]:.{digits}f}" if key in arm else "-" for key, (_, digits) in _ARM_COLUMNS.items()),
            ]
            for name, arm in found["arms"].items()
        ]
        print()
        _show_table([["Arm", *(label for label, _ in _ARM_COLUMNS.values())], *rows])
        held_out = found["held_out"]
        print(
            f"\n{found['seeds']} seeds; {held_out['test']:,} test pairs, without "
            f"{held_out['test_left_out']:,} that were seen before. Differences, with 95% intervals:"
        )
    for baseline, measures in found["differences"].items():
        changes = (
            f"{_ARM_COLUMNS[key][0]} {_interval(value, f'+.{_ARM_COLUMNS[key][1]}f')}"
            for key, value in measures.items()
        )
        print(f"  augmented - {baseline:<7}{', '.join(changes)}")
    print()
    say(f"Verdict: {found['verdict']}. {found['reason']}")
    say(found["advice"])
    print(f"\nReport: {inside(run, 'report.html')}")


def show_scores(found: dict[str, Any]) -> None:
    rows = {
        label: "  ".join(f"{found[f'{key}_{n}']:6.2f}" for n in (1, 2, 3, 4))
        for label, key in (("BLEU-1..4", "bleu"), ("Distinct-1..4", "distinct"))
    }
    rows |= {name.title(): f"{found[name]:6.3f}" for name in ("greedy", "average", "extrema") if name in found}
    show_rows(rows | {"Signature": found["signature"]})


def show_sweep(found: dict[str, Any], folder: str) -> None:
    def cell(value: Any, style: str = ".3g") -> str:
        return "-" if value is None else f"{value:{style}}" if isinstance(value, float) else printable(str(value))

    rows = [
        [
            "defaults" if trial["name"] == found["default"]["name"] else trial["name"],
            *(cell(trial["settings"][key]) for key in found["space"]["space"]),
            *(cell(trial[key], ".4f") for key in ("valid_loss", "early_loss")),
            duration(trial["seconds"]),
            trial["status"],
        ]
        for trial in found["trials"]
    ]
    print()
    _show_table([["Trial", *found["space"]["space"], "Loss", "Early loss", "Time", "Status"], *rows])
    print()
    say("Loss is the student's, on validation pairs, with one seed: the best of many trials is partly luck.")
    print(f"\nPlots:     {inside(folder, 'report.html')}")
    print(f"Check it:  dialaug augment CORPUS -o RUN --config {shlex.quote(inside(folder, 'best.yaml'))}")
    print("           dialaug evaluate RUN")


def show_reproduction(study: str, folder: str) -> None:
    from dialaug.corpus.storage import place

    print((place(folder, "-o") / f"{study}.md").read_bytes().decode())
    print(f"The same as a page: {inside(folder, f'{study}.html')}")


def show_study(made: dict[str, Any]) -> None:
    folder = Path(made["page"]).parent
    print(
        f"Send {made['page']} ({made['items']:,} items) to your raters, and keep {made['key']} to yourself.\n"
        f"Put the files that they save in {folder}, then run: dialaug rate tally {shlex.quote(str(folder))}"
    )


def show_tally(found: dict[str, Any]) -> None:
    print(
        f"{found['raters']} raters; {found['items_rated']} of {found['items']} items rated. 95% intervals over items.\n"
    )
    columns = list(dict.fromkeys(column for scores in found["systems"].values() for column in scores))
    rows = [
        [printable(system), *(_interval(scores[c], ".2f") if c in scores else "-" for c in columns)]
        for system, scores in found["systems"].items()
    ]
    _show_table([["", *columns], *rows])
    alphas = (
        f"{question} {'unknown' if alpha is None else f'{alpha:.2f}'}" for question, alpha in found["agreement"].items()
    )
    print(f"\nAgreement (Krippendorff's alpha): {', '.join(alphas)}")


def _interval(estimate: dict[str, float], style: str) -> str:
    ends = "" if estimate["low"] is None else f" ({estimate['low']:{style}} to {estimate['high']:{style}})"
    return f"{estimate['mean']:{style}}{ends}"


def _show_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        print(
            name.ljust(widths[0]),
            *(cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True)),
            sep="  ",
        )
