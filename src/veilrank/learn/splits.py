"""The best split of each node, from its sums of packed gradients per bin."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilrank.compute import kernel
from veilrank.learn.bins import MAX_BINS, MISSING_BIN
from veilrank.learn.bundles import BinLayout
from veilrank.learn.gradients import SLOT_BITS
from veilrank.records import Record

CATEGORY_SMOOTHING = 10.0  # added to a category's hessian when sorting; LightGBM's default
CATEGORY_L2 = 10.0  # an extra penalty, as sorted categories fit noise; LightGBM's default
MIN_GAIN = 1e-9  # anything less is floating-point noise


class TreeRules(Record):
    depth: int
    leaves: int
    l2: float
    min_hessian: float
    column_fraction: float
    numeric_only: bool = False


@dataclass(frozen=True)
class Split:
    gain: float
    column: int
    left_bins: NDArray[np.bool_]


def sample_columns(layout: BinLayout, rules: TreeRules, seed: int) -> NDArray[np.int64]:
    usable = np.add.reduceat(layout.summed, layout.first_bins) > 0
    if rules.numeric_only:
        usable &= ~layout.categorical
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(usable))
    return np.sort(shuffled[: int(np.ceil(rules.column_fraction * len(shuffled)))])


class SplitFinder:
    def __init__(self, layout: BinLayout) -> None:
        self._summed = np.flatnonzero(layout.summed)
        self._first_bins = layout.first_bins
        self._implied = self._first_bins + layout.implied_bins
        self._bounds = np.append(self._first_bins, len(layout.summed))
        self._categorical = layout.categorical.copy()

    def histograms(self, sums: NDArray[np.int64], totals: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return every bin's sum for each node, given the summed bins and the node's total."""
        full = np.zeros((len(sums), self._bounds[-1]), np.int64)
        full[:, self._summed] = sums
        full[:, self._implied] = totals[:, None] - np.add.reduceat(full, self._first_bins, axis=1)
        return full

    def best_split(
        self,
        histogram: NDArray[np.int64],
        units: tuple[float, float],
        columns: NDArray[np.int64],
        rules: TreeRules,
    ) -> Split | None:
        left_bins = np.zeros(MAX_BINS, np.bool_)
        gain, column = _search(
            histogram,
            self._bounds,
            self._categorical,
            columns,
            *units,
            rules.l2,
            rules.min_hessian,
            left_bins,
        )
        return Split(gain, column, left_bins) if column >= 0 else None


@kernel
def _search(
    histogram: NDArray[np.int64],
    bounds: NDArray[np.int64],
    categorical: NDArray[np.bool_],
    columns: NDArray[np.int64],
    gradient_unit: float,
    hessian_unit: float,
    l2: float,
    min_hessian: float,
    left_bins: NDArray[np.bool_],
) -> tuple[float, int]:
    """Scan each column's bins in two orders, and try every prefix as the left side.

    Numbers: ascending with the missing bin on the right, then on the left.
    Categories: by gradient over hessian, from each end; those too light to judge stay right.
    """
    best_gain, best_column = MIN_GAIN, -1
    gradients, hessians = np.empty(MAX_BINS, np.int64), np.empty(MAX_BINS, np.int64)
    order, keys = np.empty(MAX_BINS, np.int64), np.empty(MAX_BINS, np.float64)
    for column in columns:
        count = bounds[column + 1] - bounds[column]
        all_gradients = all_hessians = 0
        for index in range(count):
            packed = histogram[bounds[column] + index]
            hessian = (packed << 64 - SLOT_BITS) >> 64 - SLOT_BITS
            # A rounding boundary in the cipher can, very rarely, leave a hessian of -1.
            gradients[index], hessians[index] = (packed - hessian) >> SLOT_BITS, max(hessian, 0)
            all_gradients += gradients[index]
            all_hessians += hessians[index]
        unsplit = (all_gradients * gradient_unit) ** 2 / (all_hessians * hessian_unit + l2)
        penalty = l2 + CATEGORY_L2 * categorical[column]

        length = 0
        for index in range(count):
            weight = hessians[index] * hessian_unit
            if not categorical[column]:
                order[index], length = index, count
            elif weight >= min_hessian:
                key, place = (
                    gradients[index] * gradient_unit / (weight + CATEGORY_SMOOTHING),
                    length,
                )
                while place > 0 and keys[place - 1] > key:
                    keys[place], order[place] = keys[place - 1], order[place - 1]
                    place -= 1
                keys[place], order[place], length = key, index, length + 1

        none_missing = gradients[MISSING_BIN] == 0 and hessians[MISSING_BIN] == 0
        for scan in range(1 if none_missing and not categorical[column] else 2):
            first, step = 1 - scan, 1
            if categorical[column]:
                first, step = (0, 1) if scan == 0 else (length - 1, -1)
            left_gradients = left_hessians = 0
            for place in range(first, length if step == 1 else -1, step):
                left_gradients += gradients[order[place]]
                left_hessians += hessians[order[place]]
                left_weight = left_hessians * hessian_unit
                right_weight = (all_hessians - left_hessians) * hessian_unit
                if left_weight < min_hessian or right_weight < min_hessian:
                    continue
                gain = (
                    (left_gradients * gradient_unit) ** 2 / (left_weight + penalty)
                    + ((all_gradients - left_gradients) * gradient_unit) ** 2
                    / (right_weight + penalty)
                    - unsplit
                )
                if gain > best_gain:
                    best_gain, best_column = gain, column
                    for index in range(MAX_BINS):
                        left_bins[index] = False
                    for taken in range(first, place + step, step):
                        left_bins[order[taken]] = True
                    if none_missing:  # then values missing at scoring follow the heavier side
                        left_bins[MISSING_BIN] = left_weight > right_weight
    return best_gain, best_column
