"""Backups, and the repair of a damaged store from its spans and its ledger."""
