"""Run the comparisons and write benchmarks/results.json. `make bench` calls this.

python -m benchmarks.speed CORPUS FOLDER --eole PROGRAM [--only NAME,...]

FOLDER keeps one default generator and the peer's trained models. Use a new one for another corpus or machine.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.speed import distillation, generation, training
from benchmarks.speed.material import FRESH, Material

RESULTS = Path(__file__).parents[1] / "results.json"
COMPARISONS = {
    "train_same_model": (training.same_model, "tokens a second", 3),
    "train_to_loss": (training.to_loss, "seconds", 10),
    "train_to_loss_same_size": (training.to_loss_same_size, "seconds", 2),
    "beam_same_model": (generation.beam_same_model, "tokens a second", 2.5),
    "generate_default": (generation.default, "pairs a second", 5),
    "generate_pretrained": (generation.pretrained, "tokens a second", 2),
    "distil": (distillation.jaccard_rule, "candidates a second", 10),
    "ray_overhead": (generation.ray_overhead, "pairs a second", 0.9),
    "train_same_model_avx2": (training.same_model, "tokens a second", 1),
    "beam_same_model_avx2": (generation.beam_same_model, "tokens a second", 1),
}
AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}


def compare(name: str, material: Material) -> None:
    measure, unit, target = COMPARISONS[name]
    ours, peer = measure(material)
    ratio = peer / ours if unit == "seconds" else ours / peer
    row = {"name": name, "ours": round(ours, 1), "peer": round(peer, 1), "unit": unit}
    row |= {"ratio": round(ratio, 2), "target": target}
    print(f"{name}: {ours:,.1f} against {peer:,.1f} {unit}: {ratio:.2f}x, {'a pass' if ratio >= target else 'a miss'}")
    rows = {row["name"]: row for row in (json.loads(RESULTS.read_text()) if RESULTS.exists() else [])} | {name: row}
    RESULTS.write_text(json.dumps([rows[name] for name in COMPARISONS if name in rows], indent=2) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--eole", required=True, type=lambda text: Path(text).absolute())
    parser.add_argument("--only", type=lambda text: text.split(","), default=list(COMPARISONS))
    parser.add_argument("--here", help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.here:
        compare(flags.here, Material(flags.corpus, flags.folder, flags.eole))
        sys.exit()
    shutil.rmtree(flags.folder / FRESH, ignore_errors=True)
    for name in flags.only:  # each in a process of its own, since the instruction set is chosen at start-up
        command = [sys.executable, "-m", "benchmarks.speed", *sys.argv[1:], "--here", name]
        subprocess.run(command, env=os.environ | (AVX2 if name.endswith("_avx2") else {}), check=True)
