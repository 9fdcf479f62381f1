"""The files through which the stages of an unfinished run hand over to each other."""

from dialaug.augmentation.rounds import Rounds
from dialaug.corpus.run_folder import RunFolder
from dialaug.corpus.storage import Place


class Work:
    def __init__(self, run: RunFolder) -> None:
        self._folder = folder = run.work
        self.prepared = folder / "prepared.json"  # the last thing that preparing writes
        self.vocabulary = folder / "tokenizer.json"
        self.validation = folder / "validation.parquet"
        self.real_keys = folder / "real_keys.npy"
        self.held_out_keys = folder / "held_out_keys.npy"
        self.rare = folder / "rare.npy"
        self.start = folder / "start"  # the untrained generator, unless it is random
        self.judge_checkpoint = folder / "language_model.safetensors"
        self.checkpoint = folder / "checkpoint.safetensors"
        self.tries = folder / "tries"
        self.calibration = folder / "calibration.json"
        self.rounds = Rounds(folder / "rounds", self.real_keys)
        self.beacons = folder / "beacons"
        self.seconds = folder / "seconds.json"

    def tokens(self, split: str) -> Place:
        return self._folder / "tokens" / split
