"""What a party has after a job, and the files that it is written to."""
