"""What the generated rows are like, beside the real ones that they came from."""

from typing import Any

import numpy as np
import pyarrow as pa

from dialaug.augmentation.jaccard import Siblings
from dialaug.augmentation.schemes import NEW_SIDES
from dialaug.corpus.run_folder import RunFolder
from dialaug.evaluation.text_metrics import choose_tokenizer, distinct, tokenized
from dialaug.settings import Scheme
from dialaug.stages.prepare import sides
from dialaug.text.words import Words

_SAMPLE = 10_000
_COLUMNS = ["query", "response", "source_id", "step", "relevance"]


def describe(run: RunFolder, scheme: Scheme, generated: int) -> dict[str, Any] | None:
    """Measured on the generated sides of a seeded sample of rows, and on the same sides of their sources."""
    rng = np.random.default_rng(0)
    share = _SAMPLE / max(1, generated)
    chunks = [table.filter(rng.random(len(table)) < share) for table in run.tables("augmented", "generated", _COLUMNS)]
    if not sum(map(len, chunks)):
        return None
    new = pa.concat_tables(chunks)
    written = [sides(new)[side] for side in NEW_SIDES[scheme]]
    new_words = Words.of([text for texts in written for text in texts])

    copied, origins = np.zeros(len(new_words.keys), bool), []
    for table in run.tables("augmented", "real", _COLUMNS[:3]):
        copied |= np.isin(new_words.keys, Words.of([text for side in sides(table) for text in side]).keys)
        origins.append(table.filter(np.isin(table["source_id"], new["source_id"])))
    sources = pa.concat_tables(origins)
    places = sources["source_id"].to_numpy().searchsorted(new["source_id"].to_numpy())
    old = [text for side in NEW_SIDES[scheme] for text in sides(sources.take(places))[side]]
    similarity = Siblings(Words.of(old)).similarity(new_words, np.arange(len(old)))

    # Distinct-n falls as a sample grows and as texts repeat, so both sides get one text for each source.
    once = np.unique(places, return_index=True)[1].tolist()
    tokenizer = choose_tokenizer(old)
    real_texts = [text for side in NEW_SIDES[scheme] for text in sides(sources)[side]]
    by_step = new.group_by("step", use_threads=False).aggregate([("relevance", "mean"), ([], "count_all")])
    return {
        "sample": len(new),
        "novelty": float(1 - similarity.mean()),
        "copied_from_training": float(copied.mean()),
        "real": _style(real_texts, tokenizer),
        "generated": _style([texts[row] for texts in written for row in once], tokenizer),
        "by_step": [
            {"step": row["step"], "rows": row["count_all"], "relevance": row["relevance_mean"]}
            for row in by_step.sort_by("step").to_pylist()
        ],
    }


def _style(texts: list[str], tokenizer: str) -> dict[str, float]:
    rows = tokenized(texts, tokenizer)
    lengths = [len(row) for row in rows]
    return {
        "mean_length": float(np.mean(lengths)),
        "long_length": float(np.quantile(lengths, 0.95)),
        "distinct_1": distinct(rows, 1),
        "distinct_2": distinct(rows, 2),
    }
