"""A lossless vocabulary learned from the corpus, for any language; or a base model's own.

Learned pieces are built from bytes, so there is no unknown word: decode(encode(text)) == text. The
control ids lie outside the tokenizer altogether, so no text can spell one and none has a spelling.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from dialaug.corpus.storage import Place, write_text
from dialaug.errors import blame
from dialaug.settings import TextSettings

PAD, START, END = range(3)
CONTROL_IDS = 3

_HAN_KANA = r"[\p{Han}\p{Hiragana}\p{Katakana}]"
_RUNS = r" ?[\p{L}\p{M}]{1,24}(?:['’]\p{L}{1,3}\b)?| ?\p{N}{1,4}| ?[^\s\p{L}\p{M}\p{N}]{1,8}|\s"
_PATTERNS = {
    "subwords": _RUNS,
    # Chinese and Japanese have words only where the corpus has set them apart with spaces.
    "words": rf" {_HAN_KANA}{{1,4}}(?= |\z)| ?{_HAN_KANA}|{_RUNS}",
}
_RAREST_MERGE = 4
_LONGEST_PIECE = 100  # characters; more than the patterns above can match


class Vocabulary:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # so that a user's "<|endoftext|>" is only text

    def __len__(self) -> int:
        return int(self._tokenizer.get_vocab_size()) + CONTROL_IDS

    @classmethod
    def learn(cls, texts: Iterable[list[str]], settings: TextSettings) -> "Vocabulary":
        """Learn at most `settings.vocab_size` pieces, on top of the 256 bytes, from batches of text."""
        alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
        if settings.units == "subwords":
            tokenizer = _around(models.BPE(), settings)
            trainer = trainers.BpeTrainer(
                vocab_size=len(alphabet) + settings.vocab_size,
                min_frequency=_RAREST_MERGE,
                initial_alphabet=alphabet,
                show_progress=False,
            )
            tokenizer.train_from_iterator(texts, trainer)
            return cls(tokenizer)
        counter = _around(models.WordLevel(), settings)
        counter.train_from_iterator(
            texts, trainers.WordLevelTrainer(vocab_size=settings.vocab_size, show_progress=False)
        )
        ranks = counter.get_vocab()
        pieces = dict.fromkeys([*alphabet, *sorted(ranks, key=ranks.__getitem__)])
        # With no merges, a listed word is one token and any other word is spelt in bytes.
        words = models.BPE({piece: i for i, piece in enumerate(pieces)}, [], ignore_merges=True)
        return cls(_around(words, settings))

    @classmethod
    def load(cls, path: Place) -> "Vocabulary":
        try:
            return cls(Tokenizer.from_buffer(path.read_bytes()))
        except Exception as error:  # `tokenizers` raises nothing narrower
            raise blame(error, f"{path} cannot be read: {error}") from None

    def save(self, path: Place) -> None:
        write_text(path, self._tokenizer.to_str())

    def encode(self, texts: Sequence[str], limit: int | None = None) -> list[list[int]]:
        """Give each text's ids and END, cut to `limit` tokens and one more.

        A text that is cut has no END, so that a model does not learn to stop in mid-sentence.
        """
        stop = None if limit is None else limit + 1
        if stop:
            texts = [text[: stop * _LONGEST_PIECE] for text in texts]
        return [
            ([i + CONTROL_IDS for i in encoding.ids] + [END])[:stop]
            for encoding in self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        ]

    def lengths(self, texts: Iterable[list[str]]) -> np.ndarray:
        """Each text's number of tokens, counted up to 1,024."""
        return np.array([len(ids) - 1 for batch in texts for ids in self.encode(batch, 1_024)])

    def pieces(self) -> list[str]:
        """The spelling of each id. Control ids have none, nor have a base model's markers."""
        return self.decode(np.arange(len(self))[:, None])

    def decode(self, ids: np.ndarray) -> list[str]:
        """Spell padded rows of ids. Bytes that are not a whole character come out as U+FFFD."""
        spelt = ids >= CONTROL_IDS
        flat, ends = (ids[spelt] - CONTROL_IDS).tolist(), spelt.sum(1).cumsum().tolist()
        pieces = [flat[start:end] for start, end in pairwise([0, *ends])]
        return [text.removeprefix(" ") for text in self._tokenizer.decode_batch(pieces)]


def _around(model: models.Model, settings: TextSettings) -> Tokenizer:
    tokenizer = Tokenizer(model)
    # The added space, which `decode` removes, makes a first word the same token as elsewhere.
    tokenizer.normalizer = normalizers.Prepend(" ")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(_PATTERNS[settings.units]), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer
