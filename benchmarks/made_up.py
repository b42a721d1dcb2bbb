"""Made-up tables as jobs on disk."""

import numpy as np
import polars as pl
import workloads
from cases import write_case

TEST_ROWS = 2_400


def split_in_two(x):
    return {
        f"partner{number}": pl.DataFrame({f"x{j:04}": x[:, j] for j in columns})
        for number, columns in enumerate(workloads.halves(x.shape[1]))
    }


def workload_case(size, folder, seed=0):
    """One of the workloads that the peers are timed on, with the last rows as candidates."""
    rows, columns, _ = workloads.SIZES[size]
    x, y = workloads.classification(rows, columns, seed)
    return write_case(folder, split_in_two(x), y, np.arange(rows - TEST_ROWS), labelled=True)


def full_trees(size, trees=100):
    """The settings under which we build the same trees as SecretFlow: all columns, no stopping."""
    depth = workloads.SIZES[size][2]
    shape = {"trees": trees, "depth": depth, "leaves": 2**depth, "bins": 32}
    return shape | {"learning_rate": 0.3, "l2": 1, "column_fraction": 1, "holdout": 0, "top": "all"}
