"""GBDT2NN: a network for each group of teacher trees, on the columns that the group split on."""

import torch
from torch import Tensor, nn

from veilrank.learn.deep.design import RARE, UNUSED
from veilrank.learn.deep.layers import CodeTable, Perceptrons

HIDDEN = (48, 48)
SPREAD = 0.1
MAX_CODES = 256  # of a column: its commonest levels. Rarer ones are left to CatNN


class GBDT2NN(nn.Module):
    """An input is a column's scaled number, if it has one, plus a trained value for its code.

    That value encodes a category, and lets a number's input jump where the trees split it.
    """

    columns: Tensor
    used: Tensor

    def __init__(
        self, code_counts: Tensor, group_columns: Tensor, size: int, generator: torch.Generator
    ) -> None:
        super().__init__()
        groups, width = group_columns.shape
        self.register_buffer("columns", group_columns.clamp(min=0).flatten(), persistent=False)
        self.register_buffer("used", (group_columns != UNUSED)[..., None].float(), persistent=False)
        self.encodings = CodeTable(
            code_counts[self.columns].clamp(max=MAX_CODES), 1, SPREAD, generator
        )
        self.layers = Perceptrons(groups, (width, *HIDDEN, size), generator)

    def forward(self, codes: Tensor, numbers: Tensor) -> Tensor:
        """(column, row) to this party's share of the embeddings: (group, embedding, row)."""
        common = codes.masked_fill(codes >= MAX_CODES, RARE)
        encoded = self.encodings(common.index_select(0, self.columns))[..., 0]
        inputs = (numbers.index_select(0, self.columns) + encoded).view(*self.used.shape[:2], -1)
        embeddings: Tensor = self.layers(inputs * self.used)
        return embeddings
