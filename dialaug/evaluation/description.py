"""What the generated rows are like, beside the real ones that they came from."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pyarrow as pa

from dialaug.augmentation.jaccard import similarities
from dialaug.augmentation.schemes import NEW_SIDES
from dialaug.corpus.run_folder import RunFolder
from dialaug.evaluation.finished import sample_of_generated
from dialaug.evaluation.text_metrics import choose_tokenizer, distinct, tokenized
from dialaug.settings import Scheme
from dialaug.text.pairs import sides
from dialaug.text.words import Words, among

_SAMPLE = 10_000
_COLUMNS = ["query", "response", "source_id"]


def describe(run: RunFolder, scheme: Scheme, generated: int) -> dict[str, Any] | None:
    """Measured on the generated sides of a seeded sample of rows, and on the same sides of their sources."""
    if not len(new := sample_of_generated(run, _COLUMNS, _SAMPLE / max(1, generated))):
        return None
    written = [sides(new)[side] for side in NEW_SIDES[scheme]]
    new_words = Words.of([text for texts in written for text in texts])

    copied, origins = np.zeros(len(new_words.keys), bool), []
    for table in run.tables("augmented", "real", _COLUMNS):
        copied |= among(new_words.keys, Words.of([text for side in sides(table) for text in side]).keys)
        origins.append(table.filter(np.isin(table["source_id"], new["source_id"])))
    sources = pa.concat_tables(origins)
    places = sources["source_id"].to_numpy().searchsorted(new["source_id"].to_numpy())
    old = [text for side in NEW_SIDES[scheme] for text in sides(sources.take(places))[side]]
    similarity = similarities(Words.of(old), new_words)

    # Distinct-n falls as a sample grows and as texts repeat, so both sides get one text for each source.
    once = np.unique(places, return_index=True)[1].tolist()
    tokenizer = choose_tokenizer(old)
    real_texts = [text for side in NEW_SIDES[scheme] for text in sides(sources)[side]]
    return {
        "sample": len(new),
        "novelty": float(1 - similarity.mean()),
        "copied_from_training": float(copied.mean()),
        "real": _style(real_texts, tokenizer),
        "generated": _style([texts[row] for texts in written for row in once], tokenizer),
        "by_step": _by_step(run),
    }


def _by_step(run: RunFolder) -> list[dict[str, Any]]:
    """Relevance is over all scored candidates: the kept ones alone, all above a threshold, would hide drift."""
    sums: dict[int, Counter[str]] = defaultdict(Counter)
    for folder, kind in (("augmented", "generated"), ("rejected", "candidates")):
        for table in run.tables(folder, kind, ["step", "relevance"]):
            totals = [("relevance", "sum"), ("relevance", "count"), ([], "count_all")]
            for row in table.group_by("step", use_threads=False).aggregate(totals).to_pylist():
                counts = {kind: row["count_all"], "sum": row["relevance_sum"] or 0, "scored": row["relevance_count"]}
                sums[row["step"]].update(counts)
    return [
        {
            "step": step,
            "kept": own["generated"],
            "rejected": own["candidates"],
            "relevance": own["sum"] / own["scored"] if own["scored"] else None,
        }
        for step, own in sorted(sums.items())
    ]


def _style(texts: list[str], tokenizer: str) -> dict[str, float]:
    rows = tokenized(texts, tokenizer)
    lengths = [len(row) for row in rows]
    return {
        "mean_length": float(np.mean(lengths)),
        "long_length": float(np.quantile(lengths, 0.95)),
        **distinct(rows, (1, 2)),
    }
