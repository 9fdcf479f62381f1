"""What augmentation is worth to a student: the tables of docs/results.md."""
