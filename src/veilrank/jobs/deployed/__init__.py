"""One party of a real job: its files, its policy, its record, and its run over the network."""
