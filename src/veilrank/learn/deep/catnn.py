"""CatNN: field-aware embeddings under efficient channel attention, multiplied in pairs."""

import math

import torch
from torch import Tensor, nn

from veilrank.learn.deep.layers import CodeTable, Perceptrons, normal

HIDDEN = (64, 32)
SPREAD = 0.01  # small, so that a level seen once or never adds next to no noise


def vector_size(fields: int) -> int:
    """Longer vectors rank better, but a row has fields^2 of them."""
    return min(16, max(4, 800 // fields**2))


def attention_kernel_size(fields: int) -> int:
    return int((math.log2(fields) + 1) / 2) | 1


class Interactions(nn.Module):
    """Field i has a vector e_ij for each field j. The products e_ij * e_ji feed deep layers.

    Their plain sum, a field-aware factorisation machine, is added to the layers' output.
    """

    pairs: Tensor
    shifts: Tensor

    def __init__(self, code_counts: Tensor, attention: bool, generator: torch.Generator) -> None:
        super().__init__()
        count = len(code_counts)
        first, second = torch.triu_indices(count, count, 1)
        self.embeddings = CodeTable(code_counts, count * vector_size(count), SPREAD, generator)
        self.layers = Perceptrons(1, (len(first) * vector_size(count), *HIDDEN, 1), generator)
        pairs = torch.cat([first * count + second, second * count + first])
        self.register_buffer("pairs", pairs, persistent=False)

        size, places = attention_kernel_size(count), torch.arange(count)
        self.kernel = normal(generator, size**-0.5, size) if attention else None
        # A banded matrix does this tiny convolution several times faster than conv1d.
        shifts = (places - places[:, None])[..., None] == torch.arange(size) - size // 2
        self.register_buffer("shifts", shifts.float(), persistent=False)

    def forward(self, codes: Tensor) -> Tensor:
        count, rows = codes.shape
        vectors = self.embeddings(codes).mT.contiguous().view(count, count, -1, rows)
        if self.kernel is not None:
            convolution = (self.shifts @ self.kernel).expand(count, -1, -1)
            vectors = vectors * torch.bmm(convolution, vectors.mean(2)).sigmoid()[:, :, None]
        one, other = vectors.view(count * count, -1).index_select(0, self.pairs).chunk(2)
        products = (one * other).view(1, -1, rows)
        output: Tensor = self.layers(products).view(rows) + products.sum((0, 1))
        return output


class CatNN(nn.Module):
    """Every column has a linear term. Only `fields` interact, as the cost is their square."""

    fields: Tensor

    def __init__(
        self, code_counts: Tensor, fields: Tensor, attention: bool, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.register_buffer("fields", fields, persistent=False)
        self.linear = CodeTable(code_counts, 1, 0.0, generator)
        self.bias = nn.Parameter(torch.zeros(()))
        self.interactions = (
            Interactions(code_counts[fields], attention, generator) if len(fields) > 1 else None
        )

    def forward(self, codes: Tensor) -> Tensor:
        """(column, row) to one number a row."""
        output: Tensor = self.linear(codes).sum(0).flatten() + self.bias
        if self.interactions is not None:
            output = output + self.interactions(codes[self.fields])
        return output
