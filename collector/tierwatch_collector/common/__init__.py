"""Small tools that every stage uses: time, errors, metrics, loops and Arrow columns."""
