"""Drive Eole, OpenNMT-py's successor, through its own command. Its start-up is never counted."""

import json
import math
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from benchmarks.speed.material import PRECISION, Material
from dialaug.text.pairs import sides
from dialaug.text.vocabulary import CONTROL_IDS, END, Vocabulary

BATCH = 64


class Eole:
    """One attention GRU seq2seq, without input feeding and with one table of word vectors, as ours is."""

    def __init__(self, material: Material, name: str, vocabulary: Vocabulary) -> None:
        self._program, self._vocabulary = material.eole, vocabulary
        self.folder = material.folder / f"eole-{name}-{PRECISION}"
        self.folder.mkdir(parents=True, exist_ok=True)

    def train(
        self,
        train: pa.Table,
        valid: pa.Table | None,
        words: int,
        width: int,
        every: int,
        tied: bool,
        **training: object,
    ) -> Iterator[str]:
        """Yield its log, with a report and a validation after `every` so many steps."""
        shutil.rmtree(self.folder / "model", ignore_errors=True)
        (self.folder / "words").write_text("".join(f"{number}\n" for number in range(CONTROL_IDS, words)))
        data = {
            name: {
                f"path_{side}": self._write(texts, f"{name}.{side}")
                for side, texts in zip(("src", "tgt"), both, strict=True)
            }
            for name, both in {"corpus": sides(train), "valid": valid and sides(valid)}.items()
            if both
        }
        rnn = {"rnn_type": "GRU", "layers": 1, "hidden_size": width}
        model = {
            "architecture": "rnn",
            "hidden_size": width,
            "input_feed": 0,
            "share_embeddings": True,
            "share_decoder_embeddings": tied,
            "embeddings": {"word_vec_size": width},
            "encoder": rnn,
            "decoder": rnn | {"global_attention": "general"},
        }
        training = {
            "model_path": "model",
            "optim": "adam",
            "learning_rate": 0.001,
            "batch_size": BATCH,
            "valid_batch_size": BATCH,
            "bucket_size": len(train),
            "valid_steps": every,
            "save_checkpoint_steps": 0,
            "compute_dtype": PRECISION,
            "log_attention_entropy": False,
            "num_workers": 0,
        } | training
        config = {"src_vocab": "words", "share_vocab": True, "src_vocab_size": 10**6, "tgt_vocab_size": 10**6}
        config |= {"data": data, "report_every": every, "seed": 1, "model": model, "training": training}
        yield from self._run("train", config)

    def predict(self, queries: list[str], batch: int, **decoding: object) -> tuple[float, int]:
        """Seconds, and the tokens written."""
        config = {"model_path": "model", "src": self._write(queries, "queries"), "output": "replies", "seed": 1}
        config |= {"batch_size": batch, "compute_dtype": PRECISION, "max_length_ratio": 0, "report_time": True}
        log = "".join(self._run("predict", config | decoding))
        took = sum(map(float, re.findall(r"(?:Step 0 time|including all) \(s\): ([\d.]+)", log)))
        return took, len((self.folder / "replies").read_text().split())

    def _write(self, texts: list[str], name: str) -> str:
        rows = self._vocabulary.encode(texts, 50)
        (self.folder / name).write_text("".join(" ".join(str(i) for i in row if i != END) + "\n" for row in rows))
        return name

    def _run(self, command: str, config: dict) -> Iterator[str]:
        (self.folder / f"{command}.yaml").write_text(json.dumps(config))
        log, call = self.folder / f"{command}.log", [self._program, command, "-config", f"{command}.yaml"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(call, cwd=self.folder, **pipes) as process, log.open("w", buffering=1) as file:
            for line in process.stdout:
                file.write(line)
                yield line
        if process.returncode:
            raise SystemExit(f"Eole failed: see {log}")


def last_rate(log: Iterator[str]) -> float:
    """Target tokens a second, in its last report."""
    return float(re.findall(r"/ *(\d+) tok/s", "".join(log))[-1])


def learning_curve(log: Iterator[str], saved: Path) -> list[tuple[float, float]]:
    """Seconds spent training, and nats a token, at each validation. It is trained once and then read from `saved`."""
    if not saved.exists():
        curve, spent, since = [], 0.0, 0.0
        for line in log:
            if "tok/s" in line:
                spent += time.perf_counter() - since
            elif perplexity := re.search(r"Validation perplexity: ([\d.]+)", line):
                curve.append((spent, math.log(float(perplexity[1]))))
            if "Start training loop" in line or "Validation" in line:
                since = time.perf_counter()
        saved.write_text(json.dumps(curve))
    return json.loads(saved.read_text())
