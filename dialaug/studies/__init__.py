"""The studies of Li et al.: their tables and figure on any corpus, and their two human evaluations."""
