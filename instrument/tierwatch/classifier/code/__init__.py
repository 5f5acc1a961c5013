"""Reads Python and JavaScript that a call holds."""
