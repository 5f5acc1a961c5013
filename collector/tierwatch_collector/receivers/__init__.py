"""Takes exports off the wire, within limits."""
