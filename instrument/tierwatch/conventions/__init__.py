"""The attributes that tierwatch writes, and how to read the spans of other instrumenters."""
