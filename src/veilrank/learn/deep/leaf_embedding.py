"""What the label holder asks the networks to output: labels, and the teacher's embedded leaves.

A group's embedding is linear in a row's one-hot leaves, and its read-out should give the sum of
those leaves' values. Under squared error that has exact solutions, so none is searched for. Of
those, ours keeps the most variance of the single trees' values.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilrank.learn.deep.design import SingleRows
from veilrank.learn.deep.loss import prediction_targets
from veilrank.learn.trees import Tree

EMBEDDING_SIZE = 8


@dataclass(frozen=True, repr=False)
class Targets:
    values: SingleRows  # for each training row, the prediction's target and then the embeddings
    read_out: SingleRows  # (group, embedding)
    offset: float  # w0, which the label holder adds once; `values` are net of it


def group_trees(trees: Sequence[Tree], groups: int) -> list[list[int]]:
    """Deal the trees out in turn, since the early ones carry most of the model."""
    useful = [index for index, tree in enumerate(trees) if tree.is_split.any()]
    return [useful[first::groups] for first in range(min(groups, len(useful)))]


def embed(leaf_values: SingleRows) -> tuple[SingleRows, NDArray[np.float32]]:
    """Given (row, tree), return embeddings and the read-out that gives the centred row sums."""
    trees = leaf_values.shape[1]
    centred = leaf_values - leaf_values.mean(axis=0, dtype=np.float64).astype(np.float32)
    rest = centred - centred.mean(axis=1, keepdims=True)
    principal = np.linalg.eigh(rest.T @ rest)[1][:, ::-1][:, : min(trees, EMBEDDING_SIZE) - 1]
    embeddings = np.zeros((len(centred), EMBEDDING_SIZE), np.float32)
    embeddings[:, 0] = centred.sum(axis=1) / np.sqrt(trees)
    embeddings[:, 1 : 1 + principal.shape[1]] = rest @ principal
    # One scale for every teacher lets one learning rate and one beta suit them all.
    scale = float(np.sqrt(np.square(embeddings).sum(axis=1).mean())) or 1.0
    read_out = np.zeros(EMBEDDING_SIZE, np.float32)
    read_out[0] = scale * np.sqrt(trees)
    return embeddings / np.float32(scale), read_out


def targets_for(labels: NDArray[np.bool_], leaf_values: Sequence[SingleRows]) -> Targets:
    """`leaf_values` has, for each group, the value that each of its trees gives each row."""
    wanted = prediction_targets(labels)
    offset = float(wanted.mean(dtype=np.float64))
    wanted -= offset
    embedded = [embed(values) for values in leaf_values]
    read_out = np.array([weights for _, weights in embedded], np.float32)
    # The teacher speaks in log odds, but the Taylor loss wants 4p - 2.
    margins = sum((rows @ weights for rows, weights in embedded), np.zeros(len(labels)))
    slope = float(margins @ wanted / (margins @ margins or 1.0))
    values = np.column_stack([wanted, *(rows for rows, _ in embedded)])
    return Targets(values, slope * read_out.reshape(-1, EMBEDDING_SIZE), offset)
