"""What counts against a budget, and the gate's running totals."""
