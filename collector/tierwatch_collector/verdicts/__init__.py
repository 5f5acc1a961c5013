"""Judges the calls of a run: approvals, sequences and request ids."""
