"""Judges calls by the other calls of their run. `revision.py` is the place to start reading."""
