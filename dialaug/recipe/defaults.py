"""The presets, the sizes, and the defaults that follow from the corpus and the hardware."""

import math

from dialaug.errors import InputError
from dialaug.recipe.cost import rough_seconds
from dialaug.recipe.keys import Facts, Flat, Recipe

DEFAULT_BASE, DEFAULT_BASE_PARAMETERS = "distilbert/distilgpt2", 43_000_000
_HOUR = 3_600
_MULTI_TURN = ("hred", "vhred", "d-gan")
_WITH_BASE: Flat = {"network.shared": True, "network.init_range": None, "network.word_vectors": None}


def resolve(request: Flat, facts: Facts) -> Recipe:
    """Fill in all that a checked request leaves open."""
    if offer := base_model_offer(request, facts):
        recipe, seconds = offer
        # Only going on with conversations has been measured to pay.
        if facts.conversational and "scheme" not in request and seconds <= _HOUR:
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
        flat |= _multi_turn(model, size)
    if base:
        flat |= _WITH_BASE | {"train.stop": "loss"} | (_pretrained(request, facts) if size == "auto" else {})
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


def _auto(facts: Facts) -> Flat:
    scarcity = 10_000 / facts.pairs  # the defaults were measured at 10,000 pairs
    # Width costs little on a GPU, but only a large corpus can fill it.
    width = 512 if facts.gpus and facts.pairs >= 100_000 else 256
    return {
        "text.vocab_size": (8_192 if facts.pairs >= 100_000 else 4_096) - 259,  # bytes and control ids
        "text.max_tokens": min(128, max(32, facts.long_turn + facts.long_turn // 4)),
        "network.embedding": width,
        "network.encoder_hidden": width // 2,
        "network.hidden": width,
        "train.batch": min(128 * max(1, facts.gpus), max(16, facts.pairs // 32 // 2 * 2)),
        "train.epochs": min(100, max(3, round(18 * scarcity**0.5))),
        "train.weight_decay": round(min(0.5, max(0.02, 0.5 * scarcity)), 3),
        "network.dropout": round(min(0.3, max(0.1, 0.3 * scarcity**0.3)), 2),
        "decode.batch": 16_384 if facts.gpus else 1_024,  # halved for as long as it does not fit
    }


def _paper(facts: Facts) -> Flat:
    """Li et al., "Model Settings". They give no learning rate, so Adam has its usual one."""
    return {
        "text.units": "words",
        "text.vocab_size": 40_000,
        "text.max_tokens": 50,
        "network.embedding": 500,
        "network.encoder_hidden": 500,
        "network.hidden": 500,
        "network.latent": 300,
        "network.prior_hidden": 400,
        "network.attention": False,
        "network.tied": False,
        "network.shared": False,
        "network.dropout": 0.0,
        "network.init_range": 0.08,
        "loss.mismatched": False,
        "loss.bag_weight": 0.0,
        "train.batch": 64,
        "train.learning_rate": 0.001,
        "train.warmup_steps": 0,
        "train.weight_decay": 0.0,
        "train.average": 0.0,
        "train.patience": 2,
        "decode.method": "beam",
        "decode.latent": "posterior",
        "decode.batch": 1_024 if facts.gpus else 64,
    }


def _tiny(facts: Facts) -> Flat:
    return {
        "precision": "fp32",  # at this size, compiling bf16 kernels takes longer than they save
        "text.vocab_size": 765,
        "text.max_tokens": 24,
        "network.embedding": 32,
        "network.encoder_hidden": 16,
        "network.hidden": 48,
        "network.latent": 8,
        "network.prior_hidden": 16,
        "network.dropout": 0.1,
        "loss.channels": 4,
        "loss.anneal_steps": 50,
        "train.batch": 32,
        "train.epochs": math.ceil(200 / math.ceil(facts.pairs / 32)),
        "train.learning_rate": 0.01,
        "train.warmup_steps": 10,
        "train.weight_decay": 0.1,
        "decode.temperature": 0.9,
    }


def _multi_turn(model: str, size: str) -> Flat:
    """Su et al. give the vocabulary, the batch and the word vectors, but no layer sizes."""
    flat: Flat = {"network.history": 8, "network.word_vectors": "learned"}
    if size == "paper":
        flat |= {"text.vocab_size": 20_000, "network.embedding": 300, "train.batch": 128, "decode.latent": "prior"}
    if model == "d-gan":
        flat |= {"loss.adversary_weight": 1.0, "train.stop": "language_model"}
    return flat


def _pretrained(request: Flat, facts: Facts) -> Flat:
    """A base model needs only to learn the corpus's ways, and writes well without help."""
    batch = 32 * max(1, facts.gpus)
    epoch = math.ceil(facts.pairs / batch)
    return {
        "text.vocab_size": 16_381,
        "network.attention": False,
        "network.dropout": 0.1,
        "loss.anneal_steps": 20,
        "loss.free_nats": 1.0,
        "train.batch": batch,
        "train.epochs": min(3, math.ceil(100 / epoch)),
        "train.learning_rate": 0.001,
        "train.warmup_steps": 10,
        "train.weight_decay": 0.01,
        "train.check_pairs": 300,
        "decode.temperature": 0.9,
        "decode.min_p": 0.0,
        "decode.repetition": 0.0,
        "decode.guidance": 0.5 if request.get("network.context_dropout", True) else 0.0,
        "decode.batch": 2_048 if facts.gpus else 320,
        # It writes best forwards. Going on with a conversation also costs half of what n-n does.
        "generate.first": "query",
        "generate.turns": 5 if facts.conversational and "scheme" not in request else 1,
        "distil.relevance": 0.0,
    }


_NO_ADVERSARY = {"loss.adversary_weight": 0.0}
_NO_KL = {"loss.free_nats": 0.0, "loss.anneal_steps": 0, "loss.bag_weight": 0.0}
_NOISE = _NO_KL | {"network.latent_kind": "noise", "decode.latent": "posterior"}
MODELS: dict[str, Flat] = {
    "cvae-gan": {"network.latent_kind": "gaussian"},
    "cvae": {"network.latent_kind": "gaussian"} | _NO_ADVERSARY,
    "dagan": _NOISE,
    "nae": _NOISE | _NO_ADVERSARY,
    "s2s": {"network.latent_kind": "none", "network.attention": True} | _NO_KL | _NO_ADVERSARY,
    "hred": {"network.latent_kind": "none"} | _NO_KL | _NO_ADVERSARY,
    "vhred": {"network.latent_kind": "gaussian"} | _NO_ADVERSARY,
    "d-gan": {"network.latent_kind": "implicit"} | _NO_KL,
}
SIZES = {"auto": _auto, "paper": _paper, "tiny": _tiny}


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
