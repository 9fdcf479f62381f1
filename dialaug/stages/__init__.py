"""The stages of `augment`, as plain functions of a run folder. `job.py` has Ray call them."""
