"""Links that carry encoded bytes between roles."""
