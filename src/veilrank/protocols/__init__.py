"""One file per exchange between roles."""
