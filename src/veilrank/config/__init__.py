"""What the parties agree on, and what each decides alone."""
