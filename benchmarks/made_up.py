"""Made-up tables as jobs on disk."""

import numpy as np
import polars as pl
import workloads
from cases import write_case


def split_in_two(x):
    return {
        f"partner{number}": pl.DataFrame({f"x{j:04}": x[:, j] for j in columns})
        for number, columns in enumerate(workloads.halves(x.shape[1]))
    }


def workload_case(size, folder, seed=0):
    """One of the workloads that the peers are timed on, with its test rows as candidates."""
    rows, columns, _ = workloads.SIZES[size]
    x, y = workloads.classification(rows, columns, seed, workloads.TEST_ROWS)
    return write_case(folder, split_in_two(x), y, np.arange(rows), labelled=True)


def full_trees(size, trees=100):
    """The settings under which we build the same trees as SecretFlow: all columns, no stopping."""
    depth = workloads.SIZES[size][2]
    shape = {"trees": trees, "depth": depth, "leaves": 2**depth, "bins": 32}
    return shape | {"learning_rate": 0.3, "l2": 1, "column_fraction": 1, "holdout": 0, "top": "all"}


def shaped_case(kind, rows, columns, folder, labelled=False, customers=None, seed=1):
    """A table of numbers, of mostly zeros or of categories, where a tenth of the rows are positive.

    The label holder has labels for 80% of the rows, or `customers` (default: 10%) of the positives.
    """
    random = np.random.default_rng(seed)
    margin, parties = np.zeros(rows, np.float32), {}
    weights = random.permutation(0.8 ** np.arange(columns)) * random.choice([-2, 2], columns)
    for number, own in enumerate(workloads.halves(columns)):
        hot, table = random.integers(len(own), size=rows), {}
        for place, j in enumerate(own):
            values = effect = random.standard_normal(rows, np.float32).round(3)
            if kind == "sparse":  # each row has one column of each partner that is not zero
                values = np.where(hot == place, np.abs(values) + 1, 0).astype(np.float32)
                effect = values * np.float32(random.standard_normal() / weights[j])
            elif kind == "categories":
                levels = int(random.choice([3, 8, 30, 200, 5000]))
                codes = random.zipf(1.3, rows) % levels
                values = pl.Series([f"c{code}" for code in range(levels)]).gather(codes)
                effect = random.standard_normal(levels)[codes]
            margin += weights[j] * effect
            table[f"x{j:04}"] = values
        parties[f"partner{number}"] = pl.DataFrame(table)
    margin += random.logistic(size=rows)
    share = 0.1 if customers is None else max(0.1, 1.5 * customers / rows)
    y = margin > np.quantile(margin, 1 - share)
    known = np.arange(rows * 4 // 5) if labelled else np.flatnonzero(y)[: customers or rows // 100]
    return write_case(folder, parties, y, known, labelled)
