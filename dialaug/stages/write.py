"""Turn a shard's judged candidates into the run folder's rows."""

import pyarrow as pa
import pyarrow.compute as pc

from dialaug.corpus.run_folder import REJECTED, RunFolder, arranged
from dialaug.corpus.storage import read_table, write_table
from dialaug.recipe import Recipe
from dialaug.stages.work import Work

KEPT = "kept"
_OTHER = {"user": "assistant", "assistant": "user"}


def write_shard(run: RunFolder, recipe: Recipe, shard: int) -> dict[str, int]:
    """Return the number of candidates for each reason, and for KEPT."""
    real = read_table(run.shard("real", shard))
    judged = Work(run).rounds.judged(shard, recipe.generate.rounds).sort_by("source")
    is_kept = judged["reason"].is_null()
    kept, dropped = judged.filter(is_kept), judged.filter(pc.invert(is_kept))
    sources = real.take(kept["source"])

    new = {name: kept[name] for name in ("query", "response", "step", "relevance")} | {"origin": "generated"}
    if recipe.scheme != "1-n":
        # The earlier turns led up to the real query, not to a new one.
        new["context"] = pa.array([[]] * len(kept), real["context"].type)
    elif recipe.generate.turns > 1:
        new |= _continued(sources, kept["added"].to_pylist(), recipe.input.context_turns)
    write_table(run.shard("generated", shard), arranged(real.schema, sources, **new))
    source_ids = real["source_id"].take(dropped["source"])
    write_table(run.rejected("candidates", shard), arranged(REJECTED, dropped, source_id=source_ids))
    return {row["values"] or KEPT: row["counts"] for row in judged["reason"].value_counts().to_pylist()}


def _continued(sources: pa.Table, added: list[list[str]], most: int) -> dict[str, pa.Array]:
    """The context and the speaker of rows that lie some turns on from their sources."""
    contexts = [turns + more for turns, more in zip(sources["context"].to_pylist(), added, strict=True)]
    roles = zip(sources["response_role"].to_pylist(), added, strict=True)
    return {
        "context": pa.array([turns[max(0, len(turns) - most) :] for turns in contexts], sources["context"].type),
        "response_role": pa.array([_OTHER.get(role) if len(more) % 2 else role for role, more in roles], pa.string()),
    }
