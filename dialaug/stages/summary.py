"""What a finished run says about itself."""

from collections import Counter
from typing import Any

from dialaug.augmentation.rare import MOST_CONVERSATIONS, most_conversations
from dialaug.corpus.run_folder import RunFolder
from dialaug.corpus.storage import FORMAT_VERSION, read_json
from dialaug.models.stored import HISTORY
from dialaug.recipe import Recipe
from dialaug.stages.prepare import Prepared
from dialaug.stages.work import Work
from dialaug.stages.write import KEPT

_COLLAPSED_KL = 0.1  # nats an utterance
_FEW_PAIRS = 2_000
_WEAK_MARGIN = 0.1


def summarise(run: RunFolder, recipe: Recipe, reasons: Counter[str], seconds: dict[str, float]) -> dict[str, Any]:
    """`reasons` counts every candidate, as `write_shard` does."""
    work = Work(run)
    prepared: Prepared = read_json(work.prepared)
    standing = read_json(run.generator / HISTORY)
    best = next(entry for entry in standing["history"] if entry["step"] == standing["best_step"])
    requested = recipe.n * prepared["real"]
    dropped = Counter(dict(sorted(reasons.items())))  # in one order, whichever shard finished first
    del dropped[KEPT]
    summary = {
        "format_version": FORMAT_VERSION,
        "real": prepared["real"],
        "requested": requested,
        "generated": reasons[KEPT],
        "shortfall": requested - reasons[KEPT],
        "candidates": reasons.total(),
        "rejected": dict((dropped + Counter(prepared["rejected"])).most_common()),
        "rejected_candidates": dict(dropped.most_common()),
        "valid": prepared["valid"],
        "test": prepared["test"],
        "held_out_in_training": prepared["held_out_in_training"],
        "input": {key: dict(prepared)[key] for key in ("files", "pairs_read", "rejected", "unsampled", "truncated")},
        "training": {"steps": standing["step"], "best_step": best.pop("step"), **best},
        "relevance_filter": read_json(work.calibration) if recipe.distil.relevance else None,
        "seconds": {stage: round(spent, 1) for stage, spent in seconds.items()},
    }
    return summary | {"warnings": warnings(summary, dropped, recipe)}


def many_are_cut(truncated: int, real: int) -> bool:
    """Whether enough real pairs pass text.max_tokens to leave the generator unsure how to stop."""
    return truncated > real / 4


def warnings(summary: dict[str, Any], dropped: Counter[str], recipe: Recipe) -> list[str]:
    found = []
    if summary["shortfall"] > 0.05 * summary["requested"]:
        causes = ", ".join(f"{reason} ({count:,})" for reason, count in dropped.most_common(3))
        advice = "Ask for fewer with -n, or raise generate.attempts."
        if dropped["cut_off"] > dropped.total() / 2 and many_are_cut(summary["input"]["truncated"], summary["real"]):
            advice = f"Many real turns are longer than text.max_tokens ({recipe.text.max_tokens}) too: raise it."
        found.append(
            f"{summary['shortfall']:,} of the {summary['requested']:,} pairs requested could not be made. "
            f"Most candidates fell to: {causes}. {advice}"
        )
    if summary["real"] < _FEW_PAIRS and not recipe.base_model:
        found.append(
            f"{summary['real']:,} training pairs are too few to learn a language from, "
            "so expect broken sentences. Read the generated pairs before you use them."
        )
    most = most_conversations(summary["real"], bool(recipe.base_model))
    if recipe.distil.rare and most < MOST_CONVERSATIONS:
        found.append(
            f"In so small a corpus, a name or an address that {most + 1} or more conversations have can be repeated."
        )
    if recipe.network.latent_kind == "gaussian" and (kl := summary["training"]["valid_kl"]) < _COLLAPSED_KL:
        advice = "Raise loss.free_nats or network.word_dropout."
        if recipe.base_model and recipe.decode.method == "sample":
            advice = "That is usual with a base model, whose variety comes from sampling."
        found.append(f"KL is near zero ({kl:.3f} nats): the latent has collapsed and adds no variety. {advice}")
    if (rates := summary["relevance_filter"]) and rates["mismatched_rejected"] - rates["real_rejected"] < _WEAK_MARGIN:
        found.append(
            "The generator can hardly tell real pairs from mismatched ones, so the relevance filter is no guarantee."
        )
    if summary["held_out_in_training"]["valid"] == summary["valid"]:
        found.append("Every validation pair also occurs in training, so the validation loss is not a held-out one.")
    return found
