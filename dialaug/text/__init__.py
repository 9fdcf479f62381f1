"""Text as the models and filters see it: tokens, batches and word sets."""
