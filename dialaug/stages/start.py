"""The generator as it is before training: random, or given a start by a base model or by word vectors."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch

from dialaug.errors import InputError
from dialaug.models.base import BaseModel
from dialaug.models.decoder import RecurrentNetwork
from dialaug.models.generator import Generator
from dialaug.recipe import Recipe
from dialaug.text.vectors import LEARNED, Vectors, learn_vectors, read_vectors
from dialaug.text.vocabulary import Vocabulary

_WORST_FIT = 1.6
_MOST_TOKENS_A_CHARACTER = 1.5


def random_generator(vocabulary: Vocabulary, recipe: Recipe) -> Generator:
    """Seeded, so that every worker makes the same."""
    torch.manual_seed(recipe.seed)
    return Generator.recurrent(len(vocabulary), recipe.network)


def informed_generator(
    vocabulary: Vocabulary, recipe: Recipe, base: BaseModel | None, texts: Iterable[str]
) -> Generator | None:
    """None if the recipe starts from random weights. `texts`, of training, are read only if needed."""
    if base:
        torch.manual_seed(recipe.seed)
        return Generator([base.network(list(texts), recipe.text, recipe.network)])
    if not (source := recipe.network.word_vectors):
        return None
    if source == LEARNED:
        vectors = learn_vectors(vocabulary.encode(list(texts), recipe.text.max_tokens), recipe.network.embedding)
    else:
        pieces = [piece.strip() for piece in vocabulary.pieces()]
        by_word = read_vectors(Path(source).expanduser(), set(pieces))
        vectors = {number: by_word[piece] for number, piece in enumerate(pieces) if piece in by_word}
    generator = random_generator(vocabulary, recipe)
    for network in generator.networks if vectors else ():
        assert isinstance(network, RecurrentNetwork)
        _set_vectors(network.embedding.weight.data, vectors)
    return generator


def _set_vectors(table: torch.Tensor, vectors: Vectors) -> None:
    """At the table's own scale. Wider vectors give their principal components; narrower ones leave the rest random."""
    given = torch.from_numpy(np.stack(list(vectors.values())))
    if given.shape[1] > table.shape[1]:
        given = given @ torch.linalg.svd(given, full_matrices=False).Vh[: table.shape[1]].T
    length = table.std() * given.shape[1] ** 0.5
    table[list(vectors), : given.shape[1]] = torch.nn.functional.normalize(given) * length


def misfit(base: BaseModel, own: Vocabulary, texts: list[str]) -> str | None:
    """A tokenizer that must spell a corpus out in scraps was made for another language, and so was its model."""
    tokens = base.vocabulary.lengths([texts]).sum()
    if (times := tokens / own.lengths([texts]).sum()) > _WORST_FIT:
        return f"it needs {times:.1f} times as many tokens as one learned from it"
    # A very small corpus teaches its own vocabulary too little to compare with.
    if (each := tokens / len("".join("".join(texts).split()))) > _MOST_TOKENS_A_CHARACTER:
        return f"it needs {each:.1f} tokens for each character"
    return None


def check_fit(base: BaseModel, own: Vocabulary, texts: list[str]) -> None:
    if reason := misfit(base, own, texts):
        raise InputError(
            f"the vocabulary of {base.name} fits this corpus badly: {reason}. "
            "Choose a model of the corpus's language, or give --base-model none."
        )
