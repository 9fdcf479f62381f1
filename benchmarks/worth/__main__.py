"""What is a corpus's augmentation worth, in real pairs? Prints the tables of docs/results.md, and resumes.

python -m benchmarks.worth FOLDER CORPUS... [--tables verdicts,controls,ablation,students,conversations]
"""

import argparse
from pathlib import Path

from benchmarks.worth.sample import Sample
from benchmarks.worth.tables import TABLES
from dialaug.cluster.session import connected
from dialaug.recipe.defaults import DEFAULT_BASE


def main(folder: Path, corpora: list[Path], tables: list[str], workers: int | None, **options) -> None:
    with connected(workers) as cluster:
        for corpus in corpora:
            sample = Sample(str(corpus), folder / corpus.name, cluster, **options)
            print(f"# {corpus.name}\n", *(TABLES[name](sample).markdown() for name in tables), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("corpora", nargs="+", type=lambda text: Path(text).resolve())
    parser.add_argument("--tables", default=["verdicts"], type=lambda text: text.split(","))
    parser.add_argument("--times", default=[2, 4, 7], type=lambda text: [int(k) for k in text.split(",")])
    parser.add_argument("--base-model", default=DEFAULT_BASE, type=lambda name: None if name == "none" else name)
    parser.add_argument("--pairs", type=int, default=10_000)
    parser.add_argument("-n", type=int, default=10)
    parser.add_argument("--size", default="auto")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--workers", type=int)
    main(**vars(parser.parse_args()))
