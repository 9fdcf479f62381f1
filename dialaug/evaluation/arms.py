"""The arms of a comparison, and where their results lie."""

from dataclasses import dataclass

from dialaug.corpus.storage import Place

ARMS = RAW, NOISE, AUGMENTED = "raw", "noise", "augmented"


@dataclass(frozen=True)
class BenchFolder:
    folder: Place

    @property
    def work(self) -> Place:
        """Tokens, checkpoints and weights, which go once the students are scored."""
        return self.folder / "work"

    @property
    def test_file(self) -> Place:
        return self.folder / "test.parquet"

    def scores_file(self, arm: str, seed: int) -> Place:
        """A row for each row of the test file."""
        return self.folder / "scores" / f"{arm}-{seed}.parquet"
