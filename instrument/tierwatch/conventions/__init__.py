"""The names of span attributes, ours and those of other instrumenters."""
