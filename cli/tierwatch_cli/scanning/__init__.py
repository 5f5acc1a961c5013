"""What `tierwatch scan` finds in coding agents' transcripts, and how it shows that."""
