"""Fit the recipe to the corpus and the hardware, before anything is written."""

import uuid
from dataclasses import asdict, replace
from functools import cache, cached_property, partial
from itertools import chain
from typing import Any

import numpy as np

from dialaug.cluster.session import Cluster
from dialaug.corpus.splits import TEST, TRAIN, VALID
from dialaug.corpus.storage import FORMAT_VERSION, read_array
from dialaug.models import stored
from dialaug.models.base import BaseModel
from dialaug.models.generator import Generator
from dialaug.order import Order
from dialaug.progress import Observer
from dialaug.recipe import Facts, Recipe, resolve
from dialaug.recipe.cost import rough_seconds
from dialaug.recipe.defaults import DEFAULT_BASE, base_model_offer
from dialaug.stages.estimate import estimate
from dialaug.stages.split_corpus import SplitCorpus
from dialaug.stages.start import check_fit, informed_generator, misfit, random_generator
from dialaug.text.language import is_english
from dialaug.text.vocabulary import Vocabulary

_MEASURED_PAIRS, _STARTING_PAIRS = 5_000, 50_000
_BRIEF_ON_A_GPU = 250_000  # rows, which one core tokenises and filters while Ray would still be starting


class Plan:
    """`fit` comes first. The rest is worked out when first asked for, so a resumed run pays for little of it."""

    def __init__(self, order: Order, observer: Observer) -> None:
        self.order, self._named = order, cache(partial(BaseModel, announce=observer.note))
        self._manifest = order.manifest or {}
        if not order.manifest:
            self.corpus.count(TRAIN)  # one that is too small to split is refused before Ray starts

    @cached_property
    def corpus(self) -> SplitCorpus:
        return SplitCorpus.of(self.order.intake, self._draft(Facts()))

    def fit(self, machine: Facts) -> dict[str, Any]:
        """The manifest: all that decides a run's rows. A resumed run keeps its own, whatever it then runs on."""
        order = self.order
        if self._manifest:
            return self._manifest
        lengths = self._own_vocabulary.lengths([self._sample])
        training = self.corpus.conversations[self.corpus.splits == TRAIN]
        facts = replace(
            machine,
            pairs=len(training),
            long_turn=int(np.quantile(lengths, 0.95)),
            mean_turn=round(float(lengths.mean()) + 1, 1),
            english=is_english(self._sample),
            conversational=2 * len(np.unique(training)) <= len(training),
        )
        if "base_model" not in order.request and (chosen := resolve(order.request, facts).base_model):
            facts = replace(facts, english=not misfit(self._named(chosen), self._own_vocabulary, self._sample))
        self._manifest = {
            "format_version": FORMAT_VERSION,
            "id": uuid.uuid4().hex,
            "corpus_digest": order.intake.digest,
            "generator_digest": order.generator_digest,
            "request": order.request,
            "facts": asdict(facts),
            "recipe": resolve(order.request, facts).flat(),
        }
        return self._manifest

    @cached_property
    def recipe(self) -> Recipe:
        return Recipe.of(self._manifest["recipe"])

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return self._base.vocabulary if self._base else self._own_vocabulary

    @cached_property
    def start(self) -> Generator | None:
        """The generator to train, unless it is random or there is none to train."""
        if self.order.generator:
            return None
        texts = chain.from_iterable(self.corpus.training_sample(_STARTING_PAIRS))
        return informed_generator(self.vocabulary, self.recipe, self._base, texts)

    @property
    def trained_on(self) -> np.ndarray | None:
        """The keys of the pairs that a reused generator has seen."""
        return read_array(self.order.generator / stored.TRAINED_ON) if self.order.generator else None

    def describe(self, cluster: Cluster, counts: dict[str, Any] | None = None) -> dict[str, Any]:
        """`counts` are those of a run that is past preparing."""
        order, recipe, facts = self.order, self.recipe, Facts(**self._manifest["facts"])
        if not counts:
            counts = {name: self.corpus.count(split) for name, split in (("valid", VALID), ("test", TEST))}
        # No whole job has been timed on a GPU, and a resumed or reused base model's size is not at hand.
        timed = not (facts.gpus or order.manifest or (order.generator and recipe.base_model))
        here = replace(facts, cpus=min(facts.cpus, cluster.workers))
        parameters = self._base.parameters if timed and self._base else 0
        offer = None if recipe.base_model else base_model_offer(order.request, facts)
        return {
            "recipe": asdict(recipe),
            "real": facts.pairs,
            "valid": counts["valid"],
            "test": counts["test"],
            "requested": recipe.n * facts.pairs,
            "rejected": order.intake.rejected_counts,
            "workers": cluster.workers,
            "device": "GPU" if cluster.gpus else "CPU",
            "reuses_generator": order.generator is not None,
            "rough_seconds": round(rough_seconds(recipe, here, parameters, bool(order.generator))) if timed else None,
            "option": offer and {"base_model": DEFAULT_BASE, "rough_seconds": round(offer[1])},
        }

    def is_brief(self, machine: Cluster) -> bool:
        """Whether sharing out the work would save less time than it takes to start the workers."""
        facts, trained = Facts(**self.fit(machine.facts())["facts"]), bool(self.order.generator)
        if machine.gpus:
            return machine.gpus == 1 and bool(self.recipe.base_model or facts.pairs * self.recipe.n < _BRIEF_ON_A_GPU)
        alone, shared = (rough_seconds(self.recipe, replace(facts, cpus=n), 0, trained) for n in (1, machine.cpus))
        return not self.recipe.base_model and alone < shared

    def dry_run(self, cluster: Cluster) -> dict[str, Any]:
        """Describe the run as this machine would do it, with an estimate."""
        self.fit(cluster.facts())
        order, recipe = self.order, self.recipe
        if not order.workers and self.is_brief(cluster):
            cluster = replace(cluster, workers=1)
        if trained := order.generator or (order.run.generator if order.run.generator.exists() else None):
            trial = stored.StoredGenerator.load(trained)
        else:
            generator = self.start or random_generator(self.vocabulary, recipe)
            trial = stored.StoredGenerator(generator, self.vocabulary, recipe.of_generator())
        at_once = min(cluster.workers, cluster.gpus or cluster.cpus)
        cost = estimate(self.corpus, trial, recipe, at_once, cluster.gpus > 0, trained is not None)
        return self.describe(cluster) | {"estimate": cost}

    def check_base(self) -> None:
        """Refuse now a base model that cannot be had, or does not fit."""
        if self._base:
            self._base.fetch()

    def forget(self) -> None:
        """Let go of what only preparing needs."""
        for name in ("corpus", "start", "_sample"):
            vars(self).pop(name, None)

    @cached_property
    def _sample(self) -> list[str]:
        return [text for batch in self.corpus.training_sample(_MEASURED_PAIRS) for text in batch]

    @cached_property
    def _own_vocabulary(self) -> Vocabulary:
        """A reused generator's, or one learned from the corpus. A base model's is measured against it."""
        if self.order.generator:
            return Vocabulary.load(self.order.generator / stored.TOKENIZER)
        facts = Facts(self.corpus.count(TRAIN))
        draft = self._draft(facts)
        return self.corpus.learn_vocabulary((resolve({}, facts) if draft.base_model else draft).text)

    @cached_property
    def _base(self) -> BaseModel | None:
        if self.order.generator or not self.recipe.base_model:
            return None
        base = self._named(self.recipe.base_model)
        check_fit(base, self._own_vocabulary, self._sample)
        return base

    def _draft(self, facts: Facts) -> Recipe:
        """The recipe as far as it can be known from some of the facts."""
        manifest = self.order.manifest
        return Recipe.of(manifest["recipe"]) if manifest else resolve(self.order.request, facts)
