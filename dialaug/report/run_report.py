"""RUN/report.html: `augment` writes it, and `evaluate` puts the verdict at its top."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa

from dialaug.augmentation.filters import PRIVATE, RARE_TEXT
from dialaug.corpus.run_folder import RunFolder
from dialaug.corpus.splits import evenly
from dialaug.corpus.storage import read_json, read_table
from dialaug.evaluation.description import describe
from dialaug.models.stored import HISTORY
from dialaug.report.pages import write_page

_SHARDS, _SOURCES, _EACH = 8, 200, 10
_CURVES = {
    "Loss per utterance (nats)": {"training": "reconstruction", "validation": "valid_reconstruction"},
    "KL per utterance (nats)": {"training": "kl", "validation": "valid_kl"},
    "Discriminator accuracy": {
        "real against generated": "discriminator_accuracy",
        "real above mismatched": "discriminator_ranking",
    },
    "Sampled responses under the language model (nats per token)": {"validation": "valid_decoded"},
}


def write_report(run: RunFolder, summary: dict[str, Any], verdict: dict[str, Any] | None = None) -> None:
    recipe = read_json(run.manifest)["recipe"]
    history = read_json(run.generator / HISTORY)["history"]
    curves = {
        title: {label: [(e["step"], e[key]) for e in history] for label, key in terms.items() if key in history[0]}
        for title, terms in _CURVES.items()
    }
    write_page(
        run.report,
        "report.html",
        title=run.path.name,
        recipe=recipe,
        summary=summary,
        verdict=verdict,
        corpus=verdict["corpus"] if verdict else describe(run, recipe["scheme"], summary["generated"]),
        curves={title: series for title, series in curves.items() if series},
        samples=_samples(run),
        private=[*PRIVATE, RARE_TEXT],
    )


def _samples(run: RunFolder) -> list[dict[str, Any]]:
    """Source pairs spread evenly over the corpus, each with its first new pairs and rejected candidates."""
    shards = evenly(len(run.files("augmented")), _SHARDS).tolist()
    samples = []
    for shard in shards:
        real = read_table(run.shard("real", shard), ["source_id", "query", "response"])
        real = real.take(evenly(len(real), _SOURCES // len(shards)))
        kept, rejected = (
            _by_source(read_table(file), real["source_id"]) if file.exists() else {}
            for file in (run.shard("generated", shard), run.rejected("candidates", shard))
        )
        samples += [
            row | {"kept": kept.get(row["source_id"], []), "rejected": rejected.get(row["source_id"], [])}
            for row in real.to_pylist()
        ]
    return samples


def _by_source(table: pa.Table, sources: pa.ChunkedArray) -> dict[int, list[dict[str, Any]]]:
    shown = table.select([name for name in ("source_id", "query", "response", "reason") if name in table.column_names])
    groups = defaultdict(list)
    for row in shown.filter(np.isin(table["source_id"], sources)).to_pylist():
        groups[row["source_id"]].append(row)
    return {source: rows[:_EACH] for source, rows in groups.items()}
