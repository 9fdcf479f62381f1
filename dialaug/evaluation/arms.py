"""The arms of a comparison, and where their results lie."""

from dataclasses import dataclass
from pathlib import Path

ARMS = RAW, NOISE, AUGMENTED = "raw", "noise", "augmented"


@dataclass(frozen=True)
class BenchFolder:
    folder: Path

    @property
    def work(self) -> Path:
        """Tokens, checkpoints and weights, which go once the students are scored."""
        return self.folder / "work"

    @property
    def test_file(self) -> Path:
        return self.folder / "test.parquet"

    def scores_file(self, arm: str, seed: int) -> Path:
        """A row for each row of the test file."""
        return self.folder / "scores" / f"{arm}-{seed}.parquet"
