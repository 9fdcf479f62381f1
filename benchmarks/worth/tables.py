"""Each function trains what its table needs, resumably, and returns the table."""

import random
import re
from functools import partial

import numpy as np
import pyarrow as pa

from benchmarks.worth.other_students import pretrained_bench, transformer_bench
from benchmarks.worth.sample import Sample
from dialaug.cluster.data import run_tasks
from dialaug.corpus.storage import read_json
from dialaug.evaluation import finished, set_up
from dialaug.evaluation.arms import NOISE, RAW, BenchFolder
from dialaug.evaluation.results import Results
from dialaug.evaluation.verdict import LOSS, RECALL, decide, differences
from dialaug.studies.tables import Table, spread
from dialaug.text.pairs import PAIR, sides

_SCORES = {LOSS: 3, RECALL: 1, "bleu_2": 2, "distinct_2": 1}
_HEADER = ["The student trains on", "Loss per character", "R@1/10", "BLEU-2", "Distinct-2"]
_UNFILTERED = {"distil.jaccard": 1, "distil.echo": 1, "distil.looping": False, "distil.rare": False}


def worth(loss: float, curve: dict[float, float]) -> str:
    """`curve` has the loss for each multiple of the real pairs. Between those, it goes by the log of the size."""
    times, losses = zip(*sorted(curve.items(), reverse=True), strict=True)
    if not losses[0] <= loss <= losses[-1]:
        return f"over {times[0]:.1f}" if loss < losses[0] else "under 1"
    return f"{np.exp(np.interp(loss, losses, np.log(times))):.1f}"


def _cells(row: dict) -> list[str]:
    return [spread(row, *column) for column in _SCORES.items()]


def _verdict(results: Results, arm: str) -> str:
    return f"`{decide(differences(results, arm), len(results.references)).verdict}`"


def _generated(sample: Sample, name: str, **flags: object) -> dict:
    return {name: finished.pairs(sample.run(name, **flags), "generated")}


def _noise(sample: Sample) -> dict:
    return {NOISE: set_up.noise_pairs(sample.real, sample.n * sample.count)}


def _larger(sample: Sample) -> dict[float, dict]:
    """The raw student's scores for each multiple of the real pairs, with one seed."""
    found = {}
    for times in sample.times:
        folder = sample.folder / f"times-{times}"
        if not BenchFolder(folder).scores_file(RAW, 0).exists():
            sample.train(sample.larger_bench(times), {}, 1)
        found[read_json(folder / "pairs.json") / sample.count] = Results(BenchFolder(folder), 1).row(RAW)
    return found


def _against_real(sample: Sample, title: str, bench: BenchFolder, arms: list[str], seeds: int) -> Table:
    results, larger = Results(bench, seeds), _larger(sample)
    real = {1.0: Results(sample.bench(), sample.seeds).row(RAW)} | larger
    curve = {times: row[LOSS] for times, row in real.items()}
    rows = [
        [f"{times * sample.count:,.0f} real pairs", *_cells(row), "", f"{times:.1f}"] for times, row in real.items()
    ]
    for arm in arms:
        row, judged = results.row(arm), seeds > 1 and arm not in (RAW, NOISE)
        rows.append([arm, *_cells(row), _verdict(results, arm) if judged else "", worth(row[LOSS], curve)])
    return Table(title, [*_HEADER, "Verdict", "Worth"], rows)


def verdicts(sample: Sample) -> Table:
    arms = _noise(sample) | _generated(sample, "alone", base_model="none")
    if sample.base_model:
        arms |= _generated(sample, "base", base_model=sample.base_model)
    sample.train(bench := sample.bench(), arms, sample.seeds)
    return _against_real(sample, "The verdict", bench, list(arms), sample.seeds)


def conversations(sample: Sample) -> Table:
    """These students read the earlier turns. Worth is still in the pairs of one that does not."""
    arms = _noise(sample) | _generated(sample, "d-gan", model="d-gan")
    sample.train(bench := sample.bench("history", history=8), arms, sample.seeds)
    sample.train(sample.bench(), {}, sample.seeds)
    return _against_real(sample, "With the earlier turns", bench, [RAW, *arms], sample.seeds)


def controls(sample: Sample) -> Table:
    """Data of known worth, in place of the generated rows."""
    generated = pa.concat_tables(_generated(sample, "alone", base_model="none")["alone"])
    responses = generated["response"].take(np.random.default_rng(0).permutation(len(generated)))
    arms = {
        "identical": finished.pairs(sample.real, "real"),
        "shuffled": [pa.table([generated["query"], responses], PAIR)],
        "more_real": [sample.left_over()],
    }
    sample.train(bench := sample.bench(), _noise(sample) | arms, sample.seeds)
    results, rows = Results(bench, sample.seeds), []
    for arm in arms:
        changes = differences(results, arm)[RAW]
        cells = (
            "{mean:+.{0}f} ({low:+.{0}f} to {high:+.{0}f})".format(_SCORES[key], **changes[key]) for key in changes
        )
        rows.append([arm, _verdict(results, arm), *cells])
    return Table("Controls, against raw", ["In their place", "Verdict", *_HEADER[1:3]], rows)


def _synonyms(sample: Sample):
    """It needs `pip install nlpaug`, and NLTK's WordNet and tagger."""
    from nlpaug.augmenter.word import SynonymAug

    random.seed(0)
    np.random.seed(0)
    augmenter = SynonymAug(aug_p=0.1)

    def varied(text: str) -> str:
        return re.sub(" (['’]) ", r"\1", (augmenter.augment(text) or [text])[0])  # which it would leave apart

    for table in [*finished.pairs(sample.real, "real")] * sample.n:
        yield pa.table([list(map(varied, side)) for side in sides(table)], PAIR)


def ablation(sample: Sample) -> Table:
    """Each part taken away, and the peers. `plain` is the base model fine-tuned and sampled, with nothing of ours."""
    arms = _generated(sample, "base", base_model=sample.base_model)
    arms |= _generated(sample, "no-adversary", base_model=sample.base_model, model="cvae")
    arms |= _generated(sample, "no-latent", base_model=sample.base_model, model="s2s")
    arms |= _generated(sample, "no-filters", generator="base", settings=_UNFILTERED)
    arms |= _generated(sample, "alone", base_model="none")
    arms |= _generated(sample, "plain", generator="no-latent", settings=_UNFILTERED | {"decode.guidance": 0})
    arms["nlpaug"] = _synonyms(sample)
    sample.train(bench := sample.bench(), {}, sample.seeds)
    sample.train(bench, arms, 1)
    return _against_real(sample, "Ablation and peers", bench, list(arms), 1)


def students(sample: Sample) -> Table:
    """Each has the learning rate that suits it on the real pairs alone."""
    run, rows = sample.run("base", base_model=sample.base_model), []

    def in_workers(tasks: list) -> None:
        list(run_tasks(tasks, sample.cluster, sample.folder / "tries"))

    def best(benches: list, dropout: float):
        in_workers([partial(bench.trial, RAW, 0, dropout) for bench in benches])
        return min(benches, key=lambda bench: bench.trial(RAW, 0, dropout)["valid_loss"])

    transformer = best([transformer_bench(sample, rate) for rate in (0.001, 0.003)], 0.35)
    sample.train(transformer, {"base": finished.pairs(run, "generated")}, 2)
    pretrained = best([pretrained_bench(sample, rate) for rate in (0.0001, 0.0003)], 0.1)
    pretrained.add_arm("base", finished.pairs(run, "generated"))
    in_workers([partial(pretrained.score, arm, 0, 0.1) for arm in ("base", RAW)])  # its own dropout is off
    for name, bench, seeds in (("Transformer", transformer, 2), ("Pretrained", pretrained, 1)):
        rows += [[name, arm, *_cells(Results(bench, seeds).row(arm))] for arm in (RAW, "base")]
    return Table("Other students", ["Student", *_HEADER], rows)


TABLES = {table.__name__: table for table in (verdicts, controls, ablation, students, conversations)}
