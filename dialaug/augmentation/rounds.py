"""Shards' candidates on disk, and the removal of repeats across shards.

Shards work without hearing from each other, so two may keep the same pair. After each round the
keys are compared: the earliest shard holds on to the pair, and the others top up in the next round.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dialaug.augmentation.distil import JUDGED
from dialaug.corpus.storage import Place, read_array, read_table, write_array


class Rounds:
    def __init__(self, folder: Place, real_keys: Place) -> None:
        self._folder, self._real_keys = folder, real_keys

    def candidates(self, round_: int, shard: int) -> Place:
        return self._folder / f"{round_}" / f"{shard:05}.parquet"

    def kept(self, round_: int, shard: int) -> int:
        """How many candidates a shard itself kept in a round."""
        return int(read_table(self.candidates(round_, shard), ["reason"])["reason"].null_count)

    def corpus_keys(self, round_: int) -> np.ndarray:
        """The sorted keys of all rows, real and generated, that stood before a round."""
        return read_array(self._folder / f"{round_ - 1}" / "keys.npy" if round_ else self._real_keys)

    def settle(self, round_: int, shards: list[int]) -> np.ndarray:
        """Once its shards are written, find a round's repeats. Returns the shard of each row lost."""
        if not self._losses_file(round_).exists():
            tables = (read_table(self.candidates(round_, shard), ["key", "reason"]) for shard in shards)
            kept = [table["key"].filter(table["reason"].is_null()).to_numpy() for table in tables]
            ends = np.cumsum([len(keys) for keys in kept])
            keys = np.concatenate(kept)
            del kept
            order = keys.argsort(kind="stable")
            keys = keys[order]
            again = np.flatnonzero(keys[1:] == keys[:-1]) + 1
            losers = np.array(shards, np.uint64)[ends.searchsorted(order[again], "right")]
            del order
            known = np.concatenate([self.corpus_keys(round_), keys])
            known.sort(kind="stable")
            write_array(self._folder / f"{round_}" / "keys.npy", known)
            write_array(self._losses_file(round_), np.stack([losers, keys[again]]))
        return read_array(self._losses_file(round_))[0]

    def lost(self, round_: int, shard: int) -> np.ndarray:
        """The source of each row that a shard lost when a round was settled."""
        table = read_table(self.candidates(round_, shard), ["source", "key", "reason"])
        return table["source"].to_numpy()[self._is_lost(table, round_, shard)]

    def judged(self, shard: int, rounds: int) -> pa.Table:
        """All of a shard's candidates from the first `rounds` rounds, with their final reasons."""
        tables = [JUDGED.empty_table()]
        for round_ in range(rounds):
            if self.candidates(round_, shard).exists():
                table = read_table(self.candidates(round_, shard))
                reasons = pc.if_else(self._is_lost(table, round_, shard), "repeat", table["reason"])
                tables.append(table.set_column(table.column_names.index("reason"), "reason", reasons))
        return pa.concat_tables(tables, promote_options="default")  # format 1 has no `added`

    def _is_lost(self, table: pa.Table, round_: int, shard: int) -> np.ndarray:
        losers, keys = read_array(self._losses_file(round_))
        return np.isin(table["key"].to_numpy(), keys[losers == shard]) & table["reason"].is_null().to_numpy()

    def _losses_file(self, round_: int) -> Place:
        return self._folder / f"{round_}" / "losses.npy"
