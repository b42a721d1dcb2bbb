"""Seeded made-up tables. The peers' drivers import this too, so it needs only NumPy."""

import numpy as np

TEST_ROWS = 2_400
SIZES = {  # rows, columns, depth
    "small": (30_000, 24, 4),
    "medium": (100_000, 50, 5),
    "wide": (12_000, 180, 3),
}


def classification(rows, columns, seed=0, test_rows=0):
    """Return normal features, and labels with linear, interaction and step effects.

    Test rows come last, and do not change the others.
    """
    random = np.random.RandomState(seed)  # this stream is the same in every NumPy version
    x = random.standard_normal((rows, columns)).astype(np.float32)
    weights = random.permutation(0.8 ** np.arange(columns)) * random.choice([-1, 1], columns)
    draws = random.random_sample(rows + test_rows)
    x = np.vstack([x, random.standard_normal((test_rows, columns)).astype(np.float32)])
    margin = (x * weights).sum(axis=1)
    margin += 0.8 * x[:, 0] * x[:, -1] + 0.8 * (np.abs(x[:, columns // 2]) > 1) - 0.25
    return x, (draws < 1 / (1 + np.exp(-margin))).astype(np.int32)


def halves(columns):
    """Return the two feature holders' column numbers."""
    return np.array_split(np.arange(columns), 2)


def ids(count, party):
    """Return one party's shuffled 18-digit ids, half of which every party has."""
    numbers = np.arange(count, dtype=np.int64)
    numbers[count // 2 :] += (party + 1) * count
    np.random.RandomState(party).shuffle(numbers)
    return [str(10**17 + 7919 * number) for number in numbers.tolist()]
