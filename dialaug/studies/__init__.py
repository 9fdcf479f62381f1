"""The papers' tables and figure on any corpus, and Li et al.'s two human evaluations."""
