"""Small sub-models on random inputs, shared by the tests of the deep method."""

import numpy as np
import torch

from veilrank.config.settings import Settings
from veilrank.learn.deep.design import Inputs, design_for
from veilrank.learn.deep.learner import Learner

GROUPS, SIZE = 2, 3
READ_OUT = np.random.default_rng(0).standard_normal((GROUPS, SIZE), np.float32)


def scramble(module, seed):
    """Last layers start at zero, which would hide most of a network from a test."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for weight in module.parameters():
            weight.copy_(0.3 * torch.randn(weight.shape, generator=generator))
    return module


def make_learner(seed, rows=16):
    random, counts = np.random.default_rng(seed), np.array([5, 3, 7, 4], np.int32)
    codes = random.integers(0, counts[:, None], (4, rows)).astype(np.uint16)
    inputs = Inputs(codes, random.standard_normal((4, rows), np.float32))
    splits = [np.array([0, 2, 2]), np.array([1])]
    design = design_for(counts, splits, READ_OUT, Settings.parse({"method": "deep"}))
    learner = Learner(design, inputs, 0.01, bytes([seed]))
    scramble(learner.model, seed)
    return learner, inputs
