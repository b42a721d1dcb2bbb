"""The joint loss. Both of its terms are squares, so its gradient is a weighted residual.

A row's outputs are its prediction z, then each group's embedding. The Taylor form of
cross-entropy, ln 2 - y z / 2 + z^2 / 8 for y in {-1, 1}, is (z - 2y)^2 / 8 plus a constant.
"""

import numpy as np
from numpy.typing import NDArray

FIRST_BETA = 0.5
BETA_DECAY = 0.7  # every two epochs
MIN_STEPS = 32  # in an epoch, so that a small table still trains
MIN_BATCH = 16


def prediction_targets(labels: NDArray[np.bool_]) -> NDArray[np.float32]:
    return np.where(labels, np.float32(2), np.float32(-2))


def taylor_loss(labels: NDArray[np.bool_], predictions: NDArray[np.floating]) -> float:
    squares = np.square(predictions - prediction_targets(labels), dtype=np.float64)
    return float(np.log(2) - 0.5 + squares.mean() / 8)


def residual_weights(epoch: int, groups: int, embedding_size: int) -> NDArray[np.float32]:
    """Return the derivative of a row's loss by each output, per unit of its residual.

    The loss is alpha * Taylor loss + beta * the sum over groups of the mean squared error.
    """
    beta = FIRST_BETA * BETA_DECAY ** (epoch // 2) if groups else 0.0
    weights = np.full(1 + groups * embedding_size, 2 * beta / embedding_size, np.float32)
    weights[0] = (1 - beta) / 4
    return weights


def rows_per_step(rows: int, batch_size: int) -> int:
    return min(batch_size, max(MIN_BATCH, rows // MIN_STEPS))
