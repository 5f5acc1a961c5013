"""Tries a new policy on stored calls, and suggests one from recorded traffic."""
