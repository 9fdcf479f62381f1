"""Fit the recipe to the corpus and the hardware, before anything is written."""

import uuid
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np

from dialaug.cluster.session import Cluster
from dialaug.corpus.splits import TEST, TRAIN, VALID
from dialaug.corpus.storage import FORMAT_VERSION
from dialaug.models import stored
from dialaug.order import Order
from dialaug.recipe import Facts, Recipe, resolve
from dialaug.stages.estimate import estimate
from dialaug.stages.prepare import SplitCorpus
from dialaug.text.vocabulary import Vocabulary

_MEASURED_PAIRS = 5_000


class Plan:
    def __init__(self, order: Order) -> None:
        self._order = order
        self.corpus = SplitCorpus.of(order.intake, self._recipe(Facts()))
        self._pairs = self.corpus.count(TRAIN)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        if self._order.generator:
            return Vocabulary.load(self._order.generator / stored.TOKENIZER)
        return self.corpus.learn_vocabulary(self._recipe(Facts(self._pairs)).text)

    @property
    def trained_on(self) -> np.ndarray | None:
        """The keys of the pairs that a reused generator has seen."""
        return np.load(self._order.generator / stored.TRAINED_ON) if self._order.generator else None

    def new_manifest(self, cluster: Cluster) -> dict[str, Any]:
        """All that decides a run's rows. A resumed run takes its recipe from here, whatever it then runs on."""
        order = self._order
        long_turn = self.vocabulary.long_turn(self.corpus.training_sample(_MEASURED_PAIRS))
        facts = replace(cluster.facts(), pairs=self._pairs, long_turn=long_turn)
        return {
            "format_version": FORMAT_VERSION,
            "id": uuid.uuid4().hex,
            "corpus_digest": order.intake.digest,
            "generator_digest": order.generator_digest,
            "request": order.request,
            "facts": asdict(facts),
            "recipe": resolve(order.request, facts).flat(),
        }

    def describe(self, recipe: Recipe, cluster: Cluster) -> dict[str, Any]:
        return {
            "recipe": asdict(recipe),
            "real": self._pairs,
            "valid": self.corpus.count(VALID),
            "test": self.corpus.count(TEST),
            "requested": recipe.n * self._pairs,
            "rejected": self._order.intake.rejected_counts,
            "workers": cluster.workers,
            "device": "GPU" if cluster.gpus else "CPU",
            "reuses_generator": self._order.generator is not None,
        }

    def dry_run(self) -> dict[str, Any]:
        """Describe the run as this machine would do it, with an estimate."""
        order, cluster = self._order, Cluster.local(self._order.workers)
        recipe = Recipe.of((order.manifest or self.new_manifest(cluster))["recipe"])
        at_once = min(cluster.workers, cluster.gpus or cluster.cpus)
        trained = order.generator is not None or order.run.generator.exists()
        cost = estimate(self.corpus, self.vocabulary, recipe, at_once, cluster.gpus > 0, trained)
        return self.describe(recipe, cluster) | {"estimate": cost}

    def _recipe(self, facts: Facts) -> Recipe:
        manifest = self._order.manifest
        return Recipe.of(manifest["recipe"]) if manifest else resolve(self._order.request, facts)
