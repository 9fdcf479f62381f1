"""Is the new data any good? Metrics, the students that are trained on each arm, and the verdict."""
