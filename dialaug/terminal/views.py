"""The results of the commands, for people to read."""

import shlex
import textwrap
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from dialaug.terminal.text import duration, inside, printable, say, show_rows

_EXAMPLES = 5
_EXAMPLE_CHARACTERS = 160


def describe_plan(plan: dict[str, Any]) -> str:
    recipe = plan["recipe"]
    model = recipe["model"] + (f" on {printable(recipe['base_model'])}" if recipe["base_model"] else "")
    turns = f" for {recipe['generate']['turns']} turns" * (recipe["generate"]["turns"] > 1)
    rough = f" Roughly {_minutes(plan['rough_seconds'])}." if plan["rough_seconds"] and "estimate" not in plan else ""
    lines = [
        f"Corpus: {plan['real']:,} training, {plan['valid']:,} validation and {plan['test']:,} test pairs.",
        f"Recipe: {'reused ' * plan['reuses_generator']}{model}, size {recipe['size']}, "
        f"scheme {recipe['scheme']}{turns}, {plan['requested']:,} new pairs (n={recipe['n']}); "
        f"{plan['workers']} {plan['device']} worker{'s' * (plan['workers'] > 1)}, {recipe['precision']}.{rough}",
    ]
    if option := plan["option"]:
        lines.append(
            f"Option: --base-model {option['base_model']} writes better English, "
            f"and would take roughly {_minutes(option['rough_seconds'])} here."
        )
    if plan["rejected"]:
        lines.insert(1, f"Skipped in the input: {_counts(plan['rejected'])}. `dialaug inspect` gives the lines.")
    return "\n".join(lines)


def show_dry_run(plan: dict[str, Any]) -> None:
    print(describe_plan(plan), end="\n\n")
    for section, values in plan["recipe"].items():
        if isinstance(values, dict):
            listed = " ".join(f"{key}={value}" for key, value in values.items() if value is not None)
            print(textwrap.fill(printable(listed), 100, initial_indent=f"{section:<10}", subsequent_indent=" " * 10))
    cost = plan["estimate"]
    print(
        f"\nEstimated time on this machine: {duration(cost['total_seconds'])} (training up to "
        f"{duration(cost['train_seconds'])}, generation {duration(cost['generate_seconds'])})."
        f"\nEstimated disk space: {_size(cost['final_bytes'])}, and {_size(cost['peak_bytes'])} while it runs."
        "\nNothing was written."
    )


def show_run(summary: dict[str, Any], run: str) -> None:
    from dialaug.corpus.storage import place

    print()
    _show_examples(run)
    rows = {
        "Real": f"{summary['real']:,} pairs; held out: {summary['valid']:,} validation, {summary['test']:,} test",
        "Generated": "{generated:,} of {requested:,} requested, shortfall {shortfall:,}".format(**summary),
        "Rejected": _counts(summary["rejected_candidates"]),
        "Skipped input": _counts(summary["input"]["rejected"]),
    }
    if rates := summary["relevance_filter"]:
        rows["Relevance"] = (
            f"the filter rejects {rates['mismatched_rejected']:.0%} of mismatched real pairs "
            f"and {rates['real_rejected']:.0%} of true ones"
        )
    if truncated := summary["input"]["truncated"]:
        rows["Long turns"] = f"{truncated:,} real pairs were cut for the generator, and are written whole"
    if any((seen := summary["held_out_in_training"]).values()):
        rows["Overlap"] = f"{seen['valid']:,} validation and {seen['test']:,} test pairs also occur in training"
    rows["Time"] = duration(sum(summary["seconds"].values()))
    show_rows(rows)
    for warning in summary["warnings"]:
        print()
        say(warning, "Warning: ")
    folder, file = shlex.quote(run), shlex.quote(f"{place(run, '-o').resolve().name}.jsonl")
    if not summary["requested"]:
        print(f"\nTalk to it:          dialaug chat {folder}")
        return
    print(f"\nRead the pairs:      {inside(run, 'report.html')}")
    print(f"Write one file:      dialaug export {folder} -o {file}")
    print(f"Next, does it help?  dialaug evaluate {folder}")


def show_inspection(found: dict[str, Any]) -> None:
    rows = {"Layout": found["layout"], "Dialogues": f"{found['dialogues']:,}", "Pairs": f"{found['pairs']:,}"}
    if list(found["splits"]) != ["train"]:
        rows["Splits"] = _counts({name: split["pairs"] for name, split in found["splits"].items()})
    rows |= {
        "First query": _clipped(found["first_pair"][0]),
        "First response": _clipped(found["first_pair"][1]),
        "Other columns": ", ".join(found["columns"]),
        "Rejected": _counts(found["rejected"]) or "none",
    }
    show_rows(rows)
    for row in found["rejected_rows"]:
        print(printable(f"  {row['file']}, line {row['line']}: {row['reason']}"))
    if (more := sum(found["rejected"].values()) - len(found["rejected_rows"])) > 0:
        print(f"  and {more:,} more")


def show_export(exported: dict[str, Any]) -> None:
    print(f"Wrote {exported['rows']:,} rows to {' and '.join(map(str, exported['files']))}.")
    show_rows({"Left out": _counts(exported["left_out"]), "Changed": _counts(exported["changed"])})


def _show_examples(run: str) -> None:
    """Evenly spaced rows of the first shard, not the best ones."""
    from dialaug.corpus.run_folder import RunFolder
    from dialaug.corpus.storage import place, read_table

    columns = ["source_id", "query", "response"]
    real, generated = (
        read_table(RunFolder(place(run, "-o")).shard(o, 0), columns).to_pylist() for o in ("real", "generated")
    )
    sources = {row["source_id"]: row for row in real}
    firsts = list({row["source_id"]: row for row in reversed(generated)}.values())[::-1]
    table = Table(box=box.HORIZONTALS, show_lines=True, expand=True)
    for heading in ("Real pair", "Generated from it"):
        table.add_column(heading, ratio=1, overflow="fold")
    for row in firsts[:: max(1, len(firsts) // _EXAMPLES)][:_EXAMPLES]:
        pairs = sources[row["source_id"]], row
        table.add_row(*(f"Q: {_clipped(pair['query'])}\nR: {_clipped(pair['response'])}" for pair in pairs))
    if firsts:
        console = Console(markup=False, highlight=False, emoji=False)
        console.print(table, width=min(console.width, 120))


def _clipped(text: str) -> str:
    line = printable(" ".join(text.split()))
    return line if len(line) <= _EXAMPLE_CHARACTERS else line[: _EXAMPLE_CHARACTERS - 1] + "…"


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items() if count)


def _minutes(seconds: float) -> str:
    minutes = max(1, round(seconds / 60))
    return f"{minutes / 60:.1f} hours" if minutes > 90 else f"{minutes} minute{'s' * (minutes > 1)}"


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{max(1, round(count / 1e6))} MB"
