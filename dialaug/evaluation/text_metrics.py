"""BLEU and Distinct-n, from 0 to 100, with a signature that says how they were computed."""

import re
from collections.abc import Sequence
from typing import Any

import sacrebleu
from sacrebleu.metrics.bleu import BLEU

from dialaug.errors import InputError
from dialaug.text.words import HAN, OTHER_UNSPACED

ORDERS = (1, 2, 3, 4)
TOKENIZERS = ("13a", "zh", "char", "none")
_SCRIPT_SHARE = 0.1


def choose_tokenizer(references: Sequence[str]) -> str:
    """By the references alone, so that all systems scored against them are cut up alike."""
    text = "".join("".join(references[:: len(references) // 2_000 + 1]).split())
    for name, script in (("char", OTHER_UNSPACED), ("zh", HAN)):
        if len(re.findall(f"[{script}]", text)) > _SCRIPT_SHARE * len(text):
            return name
    return "13a"


def tokenized(texts: Sequence[str], tokenizer: str) -> list[list[str]]:
    cut = BLEU(tokenize=tokenizer).tokenizer
    return [cut(text.strip()).split() for text in texts]


def distinct(rows: list[list[str]], n: int) -> float:
    """Different n-grams over all n-grams, pooled over the rows. No n-gram spans two rows."""
    grams = [gram for row in rows for gram in zip(*(row[start:] for start in range(n)), strict=False)]
    return 100 * len(set(grams)) / len(grams) if grams else 0.0


def text_scores(hypotheses: Sequence[str], references: Sequence[str], tokenizer: str | None = None) -> dict[str, Any]:
    """Corpus-level BLEU-1 to 4 without smoothing, and Distinct-1 to 4 of the hypotheses."""
    tokenizer = tokenizer or choose_tokenizer(references)
    if tokenizer not in TOKENIZERS:
        raise InputError(f"--tokenizer must be one of {', '.join(TOKENIZERS)}, not {tokenizer!r}.")
    rows, reference_rows = tokenized(hypotheses, tokenizer), tokenized(references, tokenizer)
    counter = BLEU(tokenize="none", smooth_method="none", force=True)
    counts = counter.corpus_score([" ".join(row) for row in rows], [[" ".join(row) for row in reference_rows]])
    scores: dict[str, Any] = {}
    for n in ORDERS:  # the n-grams are counted once for all four
        bleu = BLEU.compute_bleu(
            counts.counts[:n], counts.totals[:n], counts.sys_len, counts.ref_len, "none", max_ngram_order=n
        )
        scores[f"bleu_{n}"] = min(100.0, bleu.score)
    scores |= {f"distinct_{n}": distinct(rows, n) for n in ORDERS}
    scores["signature"] = (
        f"scale:0-100|bleu:corpus|smooth:none|case:mixed|tok:{tokenizer}"
        f"|distinct:pooled-over-ngrams|sacrebleu:{sacrebleu.__version__}"
    )
    return scores


def smoothed_bleu(hypotheses: Sequence[str], references: Sequence[str]) -> dict[str, Any]:
    """The BLEU of Zhao et al. (2017), which Li et al. follow: sentence-level, NLTK's smoothing method 7.

    Only for comparing with the paper: random replies score well on it, and it moves with NLTK's version.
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
    signature = f"scale:0-100|bleu:sentence-mean|smooth:method7|tok:{tokenizer}|nltk:{nltk.__version__}"
    return scores | {"smoothed_signature": signature}
