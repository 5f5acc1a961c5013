"""Runs new spans through `calls` and `verdicts`, and stores the result."""
