"""Judges a command by the text of the script or recipe that it runs."""
