"""One feature holder's sub-model: z = w1 * GBDT2NN + w2 * CatNN."""

import torch
from torch import Tensor, nn

from veilrank.learn.deep.catnn import CatNN
from veilrank.learn.deep.design import Design
from veilrank.learn.deep.gbdt2nn import GBDT2NN


class SubModel(nn.Module):
    read_out: Tensor

    def __init__(self, design: Design, generator: torch.Generator) -> None:
        super().__init__()
        counts, group_columns, fields = (
            torch.tensor(array, dtype=torch.int64)
            for array in (design.code_counts, design.group_columns, design.fields)
        )
        groups, size = design.read_out.shape
        self.register_buffer("read_out", torch.tensor(design.read_out).flatten(), persistent=False)
        self.gbdt2nn = GBDT2NN(counts, group_columns, size, generator) if groups else None
        self.catnn = CatNN(counts, fields, design.attention, generator) if len(fields) else None
        # Both networks start at zero. A lower w1 leaves CatNN room to correct the teacher.
        self.w1, self.w2 = nn.Parameter(torch.tensor(0.5)), nn.Parameter(torch.tensor(1.0))

    def forward(self, codes: Tensor, numbers: Tensor) -> Tensor:
        """(column, row) to (output, row): the prediction z, then each group's embedding."""
        prediction, embeddings = numbers.new_zeros(codes.shape[1]), numbers[:0]
        if self.gbdt2nn is not None:
            embeddings = self.gbdt2nn(codes, numbers).flatten(0, 1)
            prediction = prediction + self.w1 * (self.read_out @ embeddings)
        if self.catnn is not None:
            prediction = prediction + self.w2 * self.catnn(codes)
        return torch.cat([prediction[None], embeddings])
