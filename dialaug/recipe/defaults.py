"""Lay a request over its presets, and over the defaults that follow from the corpus and the hardware."""

import math

from dialaug.errors import InputError
from dialaug.recipe.cost import rough_seconds
from dialaug.recipe.keys import Facts, Flat, Recipe
from dialaug.recipe.presets import MODELS, SIZES, multi_turn, pretrained

DEFAULT_BASE, DEFAULT_BASE_PARAMETERS = "distilbert/distilgpt2", 43_000_000
_HOUR = 3_600
_MULTI_TURN = ("hred", "vhred", "d-gan")
_WITH_BASE: Flat = {"network.shared": True, "network.init_range": None, "network.word_vectors": None}


def resolve(request: Flat, facts: Facts) -> Recipe:
    """Fill in all that a checked request leaves open."""
    if offer := base_model_offer(request, facts):
        recipe, seconds = offer
        # Only going on with conversations has been measured to pay.
        if facts.conversational and recipe.generate.turns > 1 and "scheme" not in request and seconds <= _HOUR:
            return recipe
    return _filled(request, facts)


def base_model_offer(request: Flat, facts: Facts) -> tuple[Recipe, float] | None:
    """The default base model's recipe and seconds, if it suits the corpus and the request leaves the choice open.

    Settings of the network or its training are taken to be meant for one that learns from the corpus alone.
    """
    settled = any(key.startswith(("base_model", "text.", "network.", "train.")) for key in request)
    plain = request.get("size", "auto") == "auto" and request.get("model", "cvae-gan") == "cvae-gan"
    if settled or not plain or not facts.english:
        return None
    recipe = _filled(request | {"base_model": DEFAULT_BASE}, facts)
    return recipe, rough_seconds(recipe, facts, DEFAULT_BASE_PARAMETERS)


def _filled(request: Flat, facts: Facts) -> Recipe:
    flat: Flat = Recipe(precision=facts.precision).flat() | {"distil.rare": True}
    size, model, base = ((flat | request)[key] for key in ("size", "model", "base_model"))
    flat |= SIZES[size](facts)
    if model in _MULTI_TURN:
        flat |= multi_turn(model, size)
    if base:
        flat |= _WITH_BASE | {"train.stop": "loss"} | (pretrained(request, facts) if size == "auto" else {})
    flat |= MODELS[model] | request
    flat |= _following(flat, request, facts)
    _check(flat)
    return Recipe.of(flat)


def _check(flat: Flat) -> None:
    fixed = {f"--model {flat['model']}": MODELS[flat["model"]]}
    if flat["base_model"]:
        fixed["--base-model"] = _WITH_BASE
    if flat["network.history"]:
        fixed["a model that reads earlier turns"] = {"scheme": "1-n"}
    if flat["generate.turns"] > 1:
        fixed["--turns"] = {"scheme": "1-n"}
    for cause, values in fixed.items():
        for key, value in values.items():
            if flat[key] != value:
                raise InputError(f"{key} must be {value} for {cause}.")
    if flat["model"] in _MULTI_TURN and not flat["network.history"]:
        raise InputError(f"network.history must be 1 or more for --model {flat['model']}.")
    if flat["network.latent_kind"] == "implicit" and not flat["loss.adversary_weight"]:
        raise InputError("loss.adversary_weight must be above 0 for --model d-gan: only the critic teaches its prior.")
    if flat["train.parts"] > flat["train.batch"]:
        raise InputError(f"train.parts ({flat['train.parts']}) cannot exceed train.batch ({flat['train.batch']}).")
    for key in ("distil.relevance", "decode.guidance"):
        if flat[key] and not flat["network.context_dropout"]:
            raise InputError(f"{key} needs network.context_dropout above 0. Or set {key}=0.")


def _following(flat: Flat, request: Flat, facts: Facts) -> Flat:
    """Defaults that follow from other settings."""
    # Two processes would each update all of a large model's weights, where two threads share that work.
    large = flat["size"] == "paper" or (flat["base_model"] and flat["size"] == "auto")
    parts = request.get("train.parts") or min(facts.gpus or (1 if large else 2), flat["train.batch"])
    epoch = math.ceil(facts.pairs / flat["train.batch"])
    scheme = request.get("scheme", "1-n" if flat["network.history"] or flat["generate.turns"] > 1 else "n-n")
    check_steps = epoch if flat["size"] == "paper" else min(500, max(25, epoch))
    # A batch is at most a shard, and a GPU wants large ones.
    largest_shard = 16_384 if facts.gpus else 4_096
    defaults = {
        "scheme": scheme,
        "train.parts": parts,
        "train.threads": 1 if facts.gpus else min(8, max(1, facts.cpus // parts)),
        "train.check_steps": min(500, max(10, math.ceil(epoch / 3))) if flat["base_model"] else check_steps,
        # A bland real side limits how relevant any new one can be, and only n-n can move on from it.
        "distil.relevance": min(flat["distil.relevance"], 1 if scheme == "n-n" else 0.7),
        "generate.shard_pairs": min(largest_shard, max(256, math.ceil(facts.pairs / 8))),
    }
    return {key: value for key, value in defaults.items() if key not in request}
