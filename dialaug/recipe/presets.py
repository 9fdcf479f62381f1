"""The settings of each size and each model."""

import math

from dialaug.recipe.keys import Facts, Flat

_USUAL_TOKENS = 50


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


def multi_turn(model: str, size: str) -> Flat:
    """Su et al. give the vocabulary, the batch and the word vectors, but no layer sizes."""
    flat: Flat = {"network.history": 8, "network.word_vectors": "learned"}
    if size == "paper":
        flat |= {"text.vocab_size": 20_000, "network.embedding": 300, "train.batch": 128, "decode.latent": "prior"}
    if model == "d-gan":
        flat |= {"loss.adversary_weight": 1.0, "train.stop": "language_model"}
    return flat


def pretrained(request: Flat, facts: Facts) -> Flat:
    """A base model needs only to learn the corpus's ways, and writes well without help."""
    # Memory goes by tokens, and only a GPU's batches are halved when it runs out.
    share = 1 if facts.gpus else _USUAL_TOKENS / min(128, max(_USUAL_TOKENS, facts.long_turn))
    batch = 2 * round(16 * share) * max(1, facts.gpus)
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
        "decode.batch": 2_048 if facts.gpus else round(320 * share),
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
