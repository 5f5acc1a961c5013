"""Finds out what a damaged store has lost, and derives it again from spans and the ledger."""
