"""Dialogue data on disk: readers, splits, the run folder and exports."""
