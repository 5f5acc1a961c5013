"""Classifies, redacts and stores received spans. `ingester.py` is the place to start reading."""
