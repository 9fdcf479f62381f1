"""Relevance by chain step, for a run whose relevance filter was off and so scored nothing."""

from dialaug.augmentation.author import NeuralAuthor
from dialaug.corpus.run_folder import RunFolder
from dialaug.evaluation.finished import recipe_of, sample_of_generated
from dialaug.text.pairs import IN_CONTEXT, earlier_turns, sides

_SCORED = 1_000  # about a minute of one core with distilgpt2


def relevance_of_steps(run: RunFolder, generated: int, steps: list[int], gpu: bool) -> list[float | None]:
    """The mean over a sample of the kept rows; None for a step that the sample misses."""
    recipe, rows = recipe_of(run), sample_of_generated(run, [*IN_CONTEXT, "step"], _SCORED / generated)
    author = NeuralAuthor.load(run.generator, recipe.decode, gpu, recipe.precision)
    scores = author.relevance(*sides(rows), earlier_turns(rows, recipe.network.history))
    each = (scores[rows["step"].to_numpy() == step] for step in steps)
    return [float(own.mean()) if len(own) else None for own in each]
