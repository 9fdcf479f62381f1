"""Self-contained HTML pages: the report of a run, the rating page, and the results of a study."""
