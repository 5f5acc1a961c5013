"""Runs the rules over new calls, and keeps the stored alerts true to what they find."""
