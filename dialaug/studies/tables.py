"""Lay a study's results out as tables and plots, and write them as JSON, Markdown and HTML."""

import statistics
from functools import partial
from typing import Any, NamedTuple

from dialaug.corpus.storage import Place, write_json, write_text
from dialaug.report.pages import write_page
from dialaug.studies import paper

_TITLES = {
    "table1": "Table 1: HRED, VHRED and D-GAN",
    "table3": "Table 3: each generator and scheme",
    "distillation": "With and without distillation",
    "curve": "Figure 3: the gain by corpus size",
}
_LABELS = dict(zip(paper.METRICS, [f"{kind}-{n}" for kind in ("BLEU", "Dist") for n in (1, 2, 3, 4)], strict=True))
_DECIDING = {"loss_per_character": ("Loss per character", 3), "recall_at_1": ("R@1/10", 1)}


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        return f"## {self.title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def write_results(folder: Place, found: dict[str, Any]) -> None:
    study, groups = found["study"], found["sizes"]
    kinds = (_table_1, _use_made) if study == "table1" else (partial(_papers_metrics, beside=study == "table3"), _ours)
    tables = [kind(group) for group in groups for kind in kinds]
    signature = groups[0]["arms"]["random"]["smoothed_signature"]
    scale = f"Seeds: {found['seeds']}. BLEU is the paper's smoothed one ({signature})."
    if "|tok:zh|" in signature:
        scale += " It and Distinct-n count characters, where the paper counts words."
    write_json(folder / f"{study}.json", found)
    write_text(
        folder / f"{study}.md",
        "\n".join([f"# {_TITLES[study]}\n\n{scale}\n", *(t.markdown() for t in tables)]),
    )
    plots = _plots(groups) if study == "curve" else {}
    write_page(folder / f"{study}.html", "study.html", title=_TITLES[study], scale=scale, tables=tables, plots=plots)


def _papers_metrics(group: dict[str, Any], beside: bool) -> Table:
    rows = []
    for name, arm in group["arms"].items():
        theirs = paper.TABLE_3.get(name) if beside else None
        cells = [f"{arm[key]:.2f}" + (f" ({theirs[i]:g})" if theirs else "") for i, key in enumerate(paper.METRICS)]
        rows.append([name.replace("_", " "), *cells])
    title = f"{group['real']:,} real pairs, {group['held_out']['test']:,} test pairs"
    return Table(title + "; the paper's figures in brackets" * beside, ["Arm", *_LABELS.values()], rows)


def _table_1(group: dict[str, Any]) -> Table:
    columns = {"greedy": 3, "average": 3, "extrema": 3, "smoothed_bleu_1": 1}
    rows = []
    for name, arm in group["arms"].items():
        theirs = [f" ({figure:g})" for figure in paper.TABLE_1.get(name, ())] or [""] * len(columns)
        rows.append([name, *(spread(arm, *column) + own for column, own in zip(columns.items(), theirs, strict=True))])
    title = f"{group['real']:,} real pairs, {group['held_out']['test']:,} test pairs; the paper's figures in brackets"
    return Table(title, ["Model", "Greedy", "Average", "Extrema", "BLEU-1"], rows)


def _use_made(group: dict[str, Any]) -> Table:
    columns = {"different_replies": 1, "varied_contexts": 2, "swapped_context_loss": 3}
    rows = [[name, *(spread(group["arms"][name], *column) for column in columns.items())] for name in paper.TABLE_1]
    header = ["Model", "Different replies in 10", "Share of contexts with 5", "Added loss with another's earlier turns"]
    return Table("Are the latent and the earlier turns used?", header, rows)


def spread(arm: dict[str, Any], key: str, digits: int) -> str:
    """The mean, and the standard deviation over seeds."""
    values = [seed[key] for seed in arm["seeds"]]
    return f"{arm[key]:.{digits}f}" + (f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else "")


def _ours(group: dict[str, Any]) -> Table:
    rows = []
    for name, arm in group["arms"].items():
        if "perplexity" in arm:
            row = [name.replace("_", " "), f"{arm.get('generated', 0):,}"]
            for key, (_, digits) in _DECIDING.items():
                row += [
                    f"{arm[key]:.{digits}f}" if key in arm else "",
                    _change(arm.get("against_raw", {}).get(key), digits),
                ]
            rows.append(row)
    header = [
        "Arm",
        "Generated",
        *(cell for label, _ in _DECIDING.values() for cell in (label, "against raw")),
    ]
    return Table(f"{group['real']:,} real pairs: the measures of `dialaug evaluate`", header, rows)


def _change(difference: dict[str, float] | None, digits: int) -> str:
    if not difference:
        return ""
    margin = "" if difference["high"] is None else f" ± {difference['high'] - difference['mean']:.{digits}f}"
    return f"{difference['mean']:+.{digits}f}{margin}"


def _plots(groups: list[dict[str, Any]]) -> dict[str, Any]:
    """As in the paper, the change from raw."""
    plots: dict[str, Any] = {}
    for key, label in (_LABELS | {key: label for key, (label, _) in _DECIDING.items()}).items():
        for group in groups:
            for name, arm in group["arms"].items():
                if "against_raw" in arm and key in arm:
                    points = plots.setdefault(label, {}).setdefault(f"{name.replace('_', ' ')} minus raw", [])
                    points.append((group["real"], arm[key] - group["arms"]["raw"][key]))
    return plots
