"""The rule that turns scores into `helps`, `no_gain` or `hurts`. docs/evaluation.md gives its reasons."""

from typing import NamedTuple

from dialaug.evaluation.arms import AUGMENTED, NOISE, RAW
from dialaug.evaluation.intervals import Estimate, estimate
from dialaug.evaluation.results import Results

FEWEST_TEST_PAIRS = 100
LOSS, RECALL = "loss_per_character", "recall_at_1"

Differences = dict[str, dict[str, Estimate]]
"""By baseline and then by measure: the augmented arm's score minus the baseline's."""

ADVICE = {
    "helps": (
        "Train on the generated rows with real rows mixed in (`export --stage first`), with weight decay, and then on "
        "the real rows alone (`--stage last`) at 0.4 times the learning rate. Stop each by validation loss."
    ),
    "no_gain": "Train on the real pairs alone: nothing here shows that the generated rows are worth using.",
    "hurts": "Do not train on the generated rows; use the real pairs alone.",
}


class Verdict(NamedTuple):
    verdict: str
    reason: str


def differences(results: Results, arm: str = AUGMENTED, baselines: tuple[str, ...] = (RAW, NOISE)) -> Differences:
    own = results.measures(arm)
    return {
        baseline: {name: estimate(own[name], measure) for name, measure in results.measures(baseline).items()}
        for baseline in baselines
    }


def decide(found: Differences, test_pairs: int) -> Verdict:
    if test_pairs < FEWEST_TEST_PAIRS or RECALL not in found[RAW]:
        return Verdict(
            "no_gain",
            f"Too few test pairs to tell: {test_pairs:,} do not occur in training, and a verdict needs "
            f"{FEWEST_TEST_PAIRS}, with ten different queries. Make a new run with more: `--test FILE`, or "
            "`--set split.share=0.15`.",
        )
    if found[RAW][LOSS]["low"] is None:
        return Verdict("no_gain", "One seed cannot tell a gain from luck.")
    loss, recall = -_sign(found[RAW][LOSS]), _sign(found[RAW][RECALL])  # 1 is better
    words = {1: "better", 0: "not measurably different", -1: "worse"}
    reason = f"Against the real pairs alone, held-out loss is {words[loss]} and R@1/10 is {words[recall]}."
    if loss + recall < 0:
        return Verdict("hurts", reason)
    if loss + recall < 2:
        return Verdict("no_gain", reason)
    if _sign(found[NOISE][LOSS]) >= 0 or found[NOISE][RECALL]["mean"] < 0:
        return Verdict("no_gain", f"{reason} But word noise, which is free, does as well.")
    return Verdict("helps", f"{reason} It also beats word noise.")


def _sign(difference: Estimate) -> int:
    """1 or -1 if the whole interval lies on that side of zero."""
    assert difference["low"] is not None and difference["high"] is not None
    return (difference["low"] > 0) - (difference["high"] < 0)
