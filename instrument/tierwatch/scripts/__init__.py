"""Reads the scripts and recipes that a call would run. Nothing here runs them."""
