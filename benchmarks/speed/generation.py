"""Writing: beam search, the default recipe, a pretrained model, and what Ray Data costs."""

import multiprocessing
from functools import partial
from unittest.mock import patch

import numpy as np
import torch
import transformers

from benchmarks.speed import training
from benchmarks.speed.eole import Eole
from benchmarks.speed.material import CORES, FRESH, PAIRS, PAPERS_WORDS, Material, all_cores, papers_seq2seq, seconds
from dialaug.decoding.beam import beam_search
from dialaug.decoding.sampling import sample
from dialaug.models.base import BaseModel
from dialaug.models.generator import Generator
from dialaug.models.network import FORWARD
from dialaug.recipe import Facts, resolve
from dialaug.recipe.defaults import DEFAULT_BASE
from dialaug.text.batches import padded
from dialaug.text.pairs import sides
from dialaug.text.vocabulary import END

_TOKENS = 14  # a typical response's; where lengths must be the same, neither side may stop sooner


def _queries(material: Material, count: int) -> list[str]:
    return sorted(sides(material.train)[0][:: len(material.train) // count][:count], key=len)


def beam_same_model(material: Material) -> tuple[float, float]:
    queries, recipe, eole = _queries(material, 256), papers_seq2seq(), Eole(material, "same-model", material.words)
    if not (eole.folder / "model").exists():
        training.same_model(material)
    runs = (
        eole.predict(queries, batch, beam_size=5, min_length=_TOKENS, max_length=_TOKENS) for batch in (16, 64, 256)
    )
    peer = max(tokens / took for took, tokens in runs)

    generator = Generator.recurrent(PAPERS_WORDS, recipe.network).ready(all_cores())
    generator.networks[0].output.bias.data[END] = -torch.inf

    @torch.inference_mode()
    def search() -> None:
        for start in range(0, len(queries), recipe.decode.batch):
            ids = padded(material.words.encode(queries[start : start + recipe.decode.batch], 50))
            beam_search(generator.prompt(FORWARD, ids, None, torch.Generator()), _TOKENS - 1, 5)

    return len(queries) * _TOKENS / seconds(search), peer


def default(material: Material) -> tuple[float, float]:
    """Ours are new on both sides and have passed every filter. Each of Eole's responses counts as a kept pair."""
    eole, queries = training.papers_model(material)[0], _queries(material, 4_096)
    sampling = {"beam_size": 1, "top_k": -1, "max_length": 50}
    return _kept_rate(_written_afresh(material, "default")), max(
        len(queries) / eole.predict(queries, batch, **sampling)[0] for batch in (256, 1_024)
    )


def _written_afresh(material: Material, name: str, **flags: object) -> dict:
    """The main job's generation, done once for each `make bench`."""
    return material.augment(f"{FRESH}/{name}", generator=material.run.path, **flags)


def _kept_rate(summary: dict) -> float:
    return summary["generated"] / summary["seconds"]["generate"]


def ray_overhead(material: Material) -> tuple[float, float]:
    """The same shards, by Ray Data and by a pool of processes that has already started."""
    ours = _written_afresh(material, "default")
    with multiprocessing.get_context("spawn").Pool(CORES, __import__, ["dialaug.stages.generate"]) as pool:
        pool.map(abs, range(CORES))

        def pooled(work, shards, *_, **__):
            return zip(shards, pool.imap(work, shards), strict=True)

        with patch("dialaug.job.map_shards", pooled):
            bare = _written_afresh(material, "bare", workers=1)
    assert bare["candidates"] == ours["candidates"], "the two did not do the same work"
    return _kept_rate(ours), _kept_rate(bare)


def pretrained(material: Material) -> tuple[float, float]:
    """Both read real queries and sample at temperature 1."""
    queries, compute, base = _queries(material, 640), all_cores(), BaseModel(DEFAULT_BASE, print)
    tokenizer = transformers.AutoTokenizer.from_pretrained(DEFAULT_BASE, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    model = transformers.AutoModelForCausalLM.from_pretrained(DEFAULT_BASE, dtype=compute.dtype)
    sampling = {"do_sample": True, "top_k": 0, "min_new_tokens": _TOKENS, "max_new_tokens": _TOKENS}

    def theirs(batch: int) -> None:
        for rows in np.array_split(queries, len(queries) // batch):
            given = tokenizer(rows.tolist(), return_tensors="pt", padding=True, truncation=True, max_length=50)
            tokenizer.batch_decode(model.generate(**given, **sampling, pad_token_id=tokenizer.eos_token_id))

    peer = min(seconds(partial(theirs, batch)) for batch in (32, 128, 320))

    recipe = resolve({"base_model": DEFAULT_BASE, "decode.temperature": 1.0, "text.max_tokens": 50}, Facts(PAIRS))
    network = base.network([text for side in sides(material.train) for text in side], recipe.text, recipe.network)
    network.output.bias.data[END] = -torch.inf
    generator, rng = Generator([network]).ready(compute), torch.Generator()

    @torch.inference_mode()
    def ours() -> None:
        for rows in np.array_split(queries, len(queries) // recipe.decode.batch):
            prompt = generator.prompt(FORWARD, padded(base.vocabulary.encode(rows.tolist(), 50)), None, rng)
            base.vocabulary.decode(generator.spelt(sample(prompt, _TOKENS - 1, recipe.decode, rng)).numpy())

    return len(queries) * _TOKENS / seconds(ours), len(queries) * _TOKENS / peer
