"""One sampler and one beam search, over any step function."""
