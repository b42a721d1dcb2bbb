"""Reading, checking and encoding one party's files."""
