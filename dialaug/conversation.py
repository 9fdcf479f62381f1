"""Talk to a trained generator. This needs neither Ray nor MLflow."""

from dataclasses import replace
from itertools import compress

import torch

from dialaug import hardware
from dialaug.augmentation.author import NeuralAuthor
from dialaug.augmentation.filters import faultless
from dialaug.augmentation.rare import RareText
from dialaug.corpus.readers.dialogues import make_turn
from dialaug.corpus.storage import Place, read_array
from dialaug.errors import InputError, require_count
from dialaug.models import stored
from dialaug.models.network import FORWARD
from dialaug.recipe import Facts, checked, resolve
from dialaug.text.words import Words

_DRAWS = 8  # for each reply wanted; they cost little more than one
_SAMPLING = {"decode.method": "sample", "distil.relevance": 0}


class Conversation:
    def __init__(self, place: Place, seed: int = 0) -> None:
        """`place` is a run, or its generator's folder."""
        self.turns: list[str] = []
        """All that has been said, oldest first. Clear it to start afresh."""
        folder = stored.folder_in(place)
        generator = stored.StoredGenerator.load(folder)
        recipe = resolve(checked(generator.settings | _SAMPLING), Facts())
        gpu = torch.cuda.is_available()
        compute = hardware.compute_on(gpu, hardware.best_precision(gpu))
        self._author = NeuralAuthor(generator, replace(recipe.decode, latent="prior"), compute)
        self._filters, self._seed = recipe.distil, seed
        self._rare = [RareText(read_array(file)) for file in [folder / stored.RARE] if file.exists()]

    def say(self, text: str, replies: int = 1) -> list[str]:
        """Up to so many different replies that pass the filters. The conversation goes on from the first."""
        require_count("--replies", replies, 100)
        if not (text := text.strip()):
            raise InputError("there is nothing to reply to.")
        if make_turn(text, 0).flaw:
            raise InputError("the text is not valid Unicode. Give it in UTF-8.")
        found: dict[int, str] = {}
        for bold in (False, True):
            count, seed = _DRAWS * replies, hardware.derive_seed(self._seed, len(self.turns), bold)
            written = self._author.write(FORWARD, [text] * count, [], seed, bold, [self.turns] * count)
            words = Words.of(written.texts)
            sound = faultless(written, words, self._filters, self._rare)
            for key, reply in compress(zip(words.keys.tolist(), written.texts, strict=True), sound):
                found.setdefault(key, reply)
            if len(found) >= replies:
                break
        chosen = list(found.values())[:replies]
        self.turns += [text, chosen[0]] if chosen else []
        return chosen
