"""How long a recipe will take, from a count of its arithmetic alone.

It is rough, but the same every time, so a default may depend on it. `--dry-run` measures instead.
"""

from dialaug.recipe.keys import Facts, Recipe

# Operations a second that a whole job gets from one worker. The GPU's is a cautious guess, not a measurement.
_RATES = {"bf16": 2.5e11, "fp32": 0.8e11, "gpu": 1e13}
_TOKEN_SECONDS = 3e-6  # of all that is not arithmetic, which is most of a tiny model's cost


def start_up_seconds(workers: int) -> int:
    """Ray's. One worker does without it."""
    return 30 if workers > 1 else 0


def candidates_per_row(recipe: Recipe) -> float:
    """Typical of default runs on English and Chinese corpora."""
    return 2.6 if recipe.distil.relevance else 1.3


def rough_seconds(recipe: Recipe, facts: Facts, base_parameters: int = 0, trained: bool = False) -> float:
    network = recipe.network
    # The weights that a token meets as it is read, and as it is written.
    if recipe.base_model:
        reading, writing = base_parameters, base_parameters + 768 * recipe.text.vocab_size
    else:
        reading = 6 * network.encoder_hidden * (network.embedding + network.encoder_hidden)
        writing = 5 * network.hidden * (network.embedding + network.hidden) + network.embedding * recipe.text.vocab_size
    token = 2 * (reading + writing) / _RATES["gpu" if facts.gpus else recipe.precision] + _TOKEN_SECONDS
    directions, workers = 1 if network.history else 2, facts.gpus or facts.cpus
    training = 3 * directions * facts.pairs * recipe.train.epochs * (not trained)
    written = (2 if recipe.scheme == "n-n" else 1) * (1.6 if recipe.decode.guidance else 1)  # which reads no context
    each = written + (2 * directions if recipe.distil.relevance else 0)
    generation = each * facts.pairs * recipe.n * candidates_per_row(recipe)
    trainers = min(workers, recipe.train.parts * recipe.train.threads)
    writers = min(workers, -(-facts.pairs // recipe.generate.shard_pairs))
    return start_up_seconds(workers) + token * facts.mean_turn * (training / trainers + generation / writers)
