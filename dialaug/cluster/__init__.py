"""The only package that imports Ray: start-up, Ray Train and Ray Data."""
