"""Pieces of both networks. Rows lie along the last axis, where element-wise work is fastest."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


def normal(generator: torch.Generator, spread: float, *shape: int) -> nn.Parameter:
    """Draw from our own generator: simulated parties share a process, and so the global one."""
    return nn.Parameter(spread * torch.randn(shape, generator=generator))


class Perceptrons(nn.Module):
    """Several multi-layer networks of one shape, run as one. They start by outputting zero."""

    def __init__(self, count: int, widths: Sequence[int], generator: torch.Generator) -> None:
        super().__init__()
        self.weights = nn.ParameterList(
            normal(generator, (2 / inputs) ** 0.5, count, outputs, inputs)
            for inputs, outputs in pairwise(widths)
        )
        self.biases = nn.ParameterList(torch.zeros(count, width, 1) for width in widths[1:])
        nn.init.zeros_(self.weights[-1])

    def forward(self, values: Tensor) -> Tensor:
        """(network, input, row) to (network, output, row)."""
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = torch.baddbmm(bias, weight, values.relu() if depth else values)
        return values


class CodeTable(nn.Module):
    """A trained vector for every code of every column."""

    starts: Tensor

    def __init__(
        self, code_counts: Tensor, size: int, spread: float, generator: torch.Generator
    ) -> None:
        super().__init__()
        starts = code_counts.cumsum(0) - code_counts
        self.register_buffer("starts", starts[:, None], persistent=False)
        # PyTorch gathers and scatters single numbers much faster from a flat table.
        self.vectors = normal(generator, spread, int(code_counts.sum()), *[size] * (size > 1))

    def forward(self, codes: Tensor) -> Tensor:
        """(column, row) to (column, row, size)."""
        return self.vectors.index_select(0, (codes + self.starts).flatten()).view(*codes.shape, -1)
