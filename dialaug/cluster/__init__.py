"""The only package that imports Ray: start-up, Ray Train, Ray Data and Ray Tune."""
