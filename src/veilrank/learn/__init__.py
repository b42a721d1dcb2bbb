"""Bins, splits, trees, bagging and metrics. Nothing here knows of parties."""
