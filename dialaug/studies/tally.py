"""Unblind raters' answers and sum them up, with intervals and agreement."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from nltk.metrics import binary_distance, interval_distance
from nltk.metrics.agreement import AnnotationTask

from dialaug.corpus.storage import read_versioned
from dialaug.errors import InputError
from dialaug.evaluation.intervals import Estimate, around, wilson
from dialaug.studies.rating import KEY, QUESTIONS

Vote = tuple[str, int, Any]  # rater, item, value


def tally(folder: Path, files: Sequence[Path]) -> dict[str, Any]:
    """With no `files`, every answers*.json in the study's folder counts."""
    key = read_versioned(folder / KEY)
    raters: dict[str, Path] = {}
    votes: dict[str, list[Vote]] = defaultdict(list)
    for file in files or sorted(folder.glob("answers*.json")):
        rater, own = _read_answers(file, key)
        if rater in raters:
            raise InputError(f"{raters[rater]} and {file} are both by {rater!r}. Keep the later one.")
        raters[rater] = file
        for question, item, value in own:
            votes[question].append((rater, item, value))
    if not votes:
        raise InputError(f"there are no answers to tally. Put the raters' answers-*.json files in {folder}.")

    systems, scores = key["systems"], defaultdict[str, dict[str, list[Vote]]](lambda: defaultdict(list))
    if key["kind"] == "quality":
        for question, own_votes in votes.items():
            for vote in own_votes:
                for column in (question, "overall"):
                    scores[systems[vote[1]][0]][column].append(vote)
        agreement = {question: _alpha(own, interval_distance) for question, own in votes.items()}
    else:
        for rater, item, place in votes["better"]:
            for own_place, system in enumerate(systems[item]):
                scores[system]["preferred"].append((rater, item, own_place == place))
        chosen = [(rater, item, systems[item][place]) for rater, item, place in votes["better"]]
        agreement = {"better": _alpha(chosen, binary_distance)}
    columns = [*QUESTIONS["quality"], "overall", "preferred"]
    return {
        "kind": key["kind"],
        "raters": len(raters),
        "items": len(systems),
        "items_rated": len({vote[1] for own in votes.values() for vote in own}),
        "systems": {
            system: {name: _mean(scores[system][name], key["kind"]) for name in columns if name in scores[system]}
            for system in sorted(scores)
        },
        "agreement": agreement,
    }


def _read_answers(file: Path, key: dict[str, Any]) -> tuple[str, list[tuple[str, int, int]]]:
    saved = read_versioned(file)
    if saved.get("study") != key["study"]:
        raise InputError(f"{file} holds the answers to another study.")
    questions, items = QUESTIONS[key["kind"]], {str(item): item for item in range(len(key["systems"]))}
    try:
        answers = [(q, items[item], value) for item, own in saved["answers"].items() for q, value in own.items()]
        if any(value not in questions[question]["choices"] for question, _, value in answers):
            raise KeyError
        return str(saved["rater"]), [(question, item, int(value)) for question, item, value in answers]
    except (AttributeError, KeyError, TypeError):
        raise InputError(f"{file} is not as the rating page saved it.") from None


def _mean(votes: list[Vote], kind: str) -> Estimate:
    """Over items, each the mean of its raters: more raters of one item are not more items."""
    by_item = defaultdict(list)
    for _, item, value in votes:
        by_item[item].append(value)
    means = np.array([np.mean(values) for values in by_item.values()])
    if kind == "preference":
        found, scale, ends = wilson(float(means.mean()), len(means)), 100, (0, 1)
    else:
        found, scale, ends = around(float(means.mean()), [means]), 1, (1, 3)
    low, high = (None if end is None else scale * float(np.clip(end, *ends)) for end in (found["low"], found["high"]))
    return Estimate(mean=scale * found["mean"], low=low, high=high)


def _alpha(votes: list[Vote], distance: Any) -> float | None:
    """Krippendorff's alpha, which allows for skipped items. None unless raters overlap and answers vary."""
    counts = Counter(item for _, item, _ in votes)
    shared = [vote for vote in votes if counts[vote[1]] > 1]
    return float(AnnotationTask(shared, distance).alpha()) if len({vote[2] for vote in shared}) > 1 else None
