"""Turns the spans of a trace into calls, and counts each call once."""
