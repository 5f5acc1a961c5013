"""Evaluates the rules on new calls, and updates the stored alerts to match their findings."""
