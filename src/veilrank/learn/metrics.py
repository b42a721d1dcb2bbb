"""Measures of a ranking against known labels."""

import numpy as np
from numpy.typing import NDArray


def auc(labels: NDArray[np.bool_], scores: NDArray[np.floating]) -> float:
    """The area under the ROC curve; tied scores share their mean rank."""
    _, group, counts = np.unique(scores, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - (counts - 1) / 2)[group]
    positives = int(labels.sum())
    wins = ranks[labels].sum() - positives * (positives + 1) / 2
    return float(wins / (positives * (len(labels) - positives)))


def log_loss(labels: NDArray[np.bool_], margins: NDArray[np.floating]) -> float:
    signed = np.where(labels, -margins, margins).astype(np.float64)
    return float((np.maximum(signed, 0) + np.log1p(np.exp(-np.abs(signed)))).mean())
