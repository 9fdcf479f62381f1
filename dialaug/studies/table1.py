"""Su et al.'s Table 1: HRED, VHRED and D-GAN answer the test contexts, and their replies are scored."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dialaug.augmentation.author import NeuralAuthor
from dialaug.augmentation.filters import faultless
from dialaug.cluster.data import run_tasks
from dialaug.cluster.session import Cluster
from dialaug.corpus.run_folder import RunFolder
from dialaug.corpus.splits import evenly
from dialaug.corpus.storage import Place, read_json, write_json
from dialaug.errors import InputError
from dialaug.evaluation import finished, set_up
from dialaug.evaluation.embedding_metrics import TextScorer
from dialaug.evaluation.results import averaged, random_row
from dialaug.evaluation.text_metrics import smoothed_bleu
from dialaug.models.network import FORWARD
from dialaug.studies import paper
from dialaug.text.pairs import earlier_turns, sides
from dialaug.text.words import Words

_DRAWS, _VARIED, _CONTEXTS = 10, 5, 300


def run(folder: Place, seeds: int, augment: Callable[..., object], cluster: Cluster) -> dict[str, Any]:
    """`augment` has the corpus and the user's flags filled in. Each model is trained once for each seed."""
    runs = {(model, seed): RunFolder(folder / f"{model}_{seed}") for model in paper.TABLE_1 for seed in range(seeds)}
    for (model, seed), one in runs.items():
        augment(one.path, model=model, seed=seed, n=0, settings={"distil.relevance": 0})
    every = list(runs.values())
    _, test, held_out = set_up.unseen_pairs(every)
    if not len(test):
        raise InputError("every test pair also occurs in training, so there is nothing to score on.")
    files = {key: folder / "table1-replies" / f"{one.path.name}-of-{seeds}.json" for key, one in runs.items()}
    tasks = [
        partial(_answer, runs[key], test, cluster.gpus > 0, file) for key, file in files.items() if not file.exists()
    ]
    list(run_tasks(tasks, cluster, folder / "tries"))

    scorer, references = TextScorer(finished.utterances(every[0])), sides(test)[1]

    def metrics(*texts: Any) -> dict[str, Any]:
        return scorer(*texts) | smoothed_bleu(*texts)

    def scores(answers: dict[str, Any]) -> dict[str, Any]:
        return metrics(answers.pop("replies"), references) | answers

    arms = {model: averaged([scores(read_json(files[model, s])) for s in range(seeds)]) for model in paper.TABLE_1}
    arms["random"] = random_row(finished.responses(every[0]), references, seeds, metrics)
    return {"real": every[0].read_summary()["real"], "held_out": held_out, "arms": arms}


def _answer(run: RunFolder, test: pa.Table, gpu: bool, file: Place) -> None:
    """Greedy decoding, so that all variety is the latent's."""
    recipe = finished.recipe_of(run)
    greedy = replace(recipe.decode, method="beam", beam=1, latent="prior")
    author = NeuralAuthor.load(run.generator, greedy, gpu, recipe.precision)
    (queries, responses), earlier = sides(test), earlier_turns(test, recipe.network.history)
    half = len(earlier) // 2  # far enough to be another conversation
    own, tokens, _ = author.surprise(queries, responses, earlier)
    swapped = author.surprise(queries, responses, earlier[half:] + earlier[:half])[0]

    rows = evenly(len(test), _CONTEXTS).repeat(_DRAWS).tolist()
    written = author.write(FORWARD, [queries[row] for row in rows], [], 1, earlier=[earlier[row] for row in rows])
    words = Words.of(written.texts)
    sound = faultless(written, words, recipe.distil)
    each = zip(words.keys.reshape(-1, _DRAWS), sound.reshape(-1, _DRAWS), strict=True)
    different = np.array([len(set(keys[passed].tolist())) for keys, passed in each])
    answers = {
        "replies": author.write(FORWARD, queries, [], 0, earlier=earlier).texts,
        "different_replies": float(different.mean()),
        "varied_contexts": float((different >= _VARIED).mean()),
        "swapped_context_loss": float((swapped - own).sum() / tokens.sum()),
    }
    write_json(file, answers)
