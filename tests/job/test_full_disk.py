import json
import shutil
import subprocess
import sys

import pytest
from toys import toy_pairs, write_jsonl

# The volume is private to this program, and goes with it. It grows a little after each failure.
PROGRAM = """
import json, pathlib, subprocess, sys
import dialaug

corpus, volume, roomy = sys.argv[1:]
options = {"size": "tiny", "n": 2, "workers": 1, "settings": {"train.epochs": 8, "generate.shard_pairs": 30}}
failures = []
for size in (20, 300, 1000, 20000):
    how = f"{'remount,' * bool(failures)}size={size}k"
    subprocess.run(["mount", "-t", "tmpfs", "-o", how, "tmpfs", volume], check=True)
    try:
        dialaug.augment(corpus, f"{volume}/run", **options)
        break
    except dialaug.DialaugError as error:
        failures.append(str(error))
dialaug.augment(corpus, roomy, **options)
runs = pathlib.Path(volume, "run"), pathlib.Path(roomy)
rows = [[file.read_bytes() for file in sorted(run.glob("augmented/*"))] for run in runs]
print(json.dumps({"failures": failures, "same": bool(rows[0]) and rows[0] == rows[1]}))
"""


def test_a_full_disk_is_explained_and_the_run_resumes_to_the_same_rows(tmp_path):
    if not shutil.which("unshare") or subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("needs mount namespaces")
    (tmp_path / "volume").mkdir()
    paths = write_jsonl(tmp_path / "pairs.jsonl", toy_pairs(100)), tmp_path / "volume", tmp_path / "roomy"
    found = json.loads(subprocess.check_output(["unshare", "--mount", sys.executable, "-c", PROGRAM, *paths]))
    assert found["same"] and len(found["failures"]) >= 2
    assert all("No space left on device" in text and "same command to resume" in text for text in found["failures"])
