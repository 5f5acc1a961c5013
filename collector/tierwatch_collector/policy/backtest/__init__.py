"""Judges stored calls again, under another policy."""
