"""BLEU and Distinct-n, from 0 to 100, with a signature that says how they were computed."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import sacrebleu
from sacrebleu.metrics.bleu import BLEU

from dialaug.errors import InputError
from dialaug.text.words import HAN, OTHER_UNSPACED, counted, ngrams

ORDERS = (1, 2, 3, 4)
TOKENIZERS = ("13a", "zh", "char", "none")
_SCRIPT_SHARE = 0.1
_HAN_RUN, _ONE = re.compile("[\u4e00-\u9fa5]+"), "\u4e00"
_COUNTED_ROWS = 100  # sacrebleu holds the n-grams of all the references that it is given


def choose_tokenizer(references: Sequence[str]) -> str:
    """By the references alone, so that all systems scored against them are cut up alike."""
    text = "".join("".join(references[:: len(references) // 2_000 + 1]).split())
    for name, script in (("char", OTHER_UNSPACED), ("zh", HAN)):
        if len(re.findall(f"[{script}]", text)) > _SCRIPT_SHARE * len(text):
            return name
    return "13a"


def tokenized(texts: Sequence[str], tokenizer: str) -> list[list[str]]:
    cut = BLEU(tokenize=tokenizer).tokenizer
    if tokenizer != "zh":
        return [cut(text.strip()).split() for text in texts]
    # sacrebleu makes a token of each such character, slowly. One of them can stand in for a whole run.
    rows = []
    for text in texts:
        runs, tokens = iter(_HAN_RUN.findall(text)), cut(_HAN_RUN.sub(_ONE, text)).split()
        rows.append(list(chain.from_iterable(next(runs) if token == _ONE else [token] for token in tokens)))
    return rows


def distinct(rows: list[list[str]], orders: Sequence[int] = ORDERS) -> dict[str, float]:
    """Different n-grams over all n-grams, pooled over the rows. No n-gram spans two rows."""
    words = np.fromiter(map(hash, chain.from_iterable(rows)), np.int64)
    owners = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    counts = {n: counted([ngrams(words, owners, n)[0]])[1] for n in orders}
    return {f"distinct_{n}": 100 * len(each) / max(1, int(each.sum())) for n, each in counts.items()}


def _bleu(rows: list[list[str]], references: list[list[str]]) -> dict[str, float]:
    """The n-grams are counted once for all four orders."""
    counter, parts = BLEU(tokenize="none", smooth_method="none", force=True), []
    for start in range(0, len(rows), _COUNTED_ROWS):
        own, wanted = ([" ".join(row) for row in side[start : start + _COUNTED_ROWS]] for side in (rows, references))
        parts.append(counter.corpus_score(own, [wanted]))
    hits, totals = np.sum([(part.counts, part.totals) for part in parts], 0).tolist()
    lengths = sum(part.sys_len for part in parts), sum(part.ref_len for part in parts)
    return {
        f"bleu_{n}": min(100.0, BLEU.compute_bleu(hits[:n], totals[:n], *lengths, "none", max_ngram_order=n).score)
        for n in ORDERS
    }


def text_scores(hypotheses: Sequence[str], references: Sequence[str], tokenizer: str | None = None) -> dict[str, Any]:
    """Corpus-level BLEU-1 to 4 without smoothing, and Distinct-1 to 4 of the hypotheses."""
    tokenizer = tokenizer or choose_tokenizer(references)
    if tokenizer not in TOKENIZERS:
        raise InputError(f"--tokenizer must be one of {', '.join(TOKENIZERS)}, not {tokenizer!r}.")
    rows = tokenized(hypotheses, tokenizer)
    scores: dict[str, Any] = _bleu(rows, tokenized(references, tokenizer)) | distinct(rows)
    scores["signature"] = (
        f"scale:0-100|bleu:corpus|smooth:none|case:mixed|tok:{tokenizer}"
        f"|distinct:pooled-over-ngrams|sacrebleu:{sacrebleu.__version__}"
    )
    return scores


def smoothed_bleu(hypotheses: Sequence[str], references: Sequence[str]) -> dict[str, Any]:
    """The BLEU of Zhao et al. (2017), which Li et al. follow: sentence-level, NLTK's smoothing method 7.

    Only for comparing with the paper: a stock reply scores well on it, a perfect one scores over 100,
    and it moves with NLTK's version.
    """
    import nltk  # slow to import, and `dialaug score` does without it
    from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu

    tokenizer = choose_tokenizer(references)
    rows = list(zip(tokenized(hypotheses, tokenizer), tokenized(references, tokenizer), strict=True))
    smoothing = SmoothingFunction().method7
    scores: dict[str, Any] = {}
    for n in ORDERS:  # a call for each, since this smoothing borrows from whatever higher orders are asked for
        total = sum(sentence_bleu([reference], row, [1 / n] * n, smoothing) for row, reference in rows)
        scores[f"smoothed_bleu_{n}"] = 100 * total / len(rows)
    signature = f"scale:x100|bleu:sentence-mean|smooth:method7|tok:{tokenizer}|nltk:{nltk.__version__}"
    return scores | {"smoothed_signature": signature}
