"""Turns the spans of a trace into calls. `derive.py` is the place to start reading."""
