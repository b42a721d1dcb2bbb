"""Compiled kernels, and the threads that run them on all cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])
Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

# Work that a peer waits for has its own pool, so that it never queues behind work done ahead.
urgent = ThreadPoolExecutor(CORES, "veilrank-urgent")
ahead = ThreadPoolExecutor(CORES, "veilrank-ahead")


def kernel(function: Function) -> Function:
    """Compile a function over arrays, and keep the result on disk.

    Kernels release the GIL and run on our own pools, because Numba's `parallel=True` can kill
    the process when two threads enter it.
    """
    return cast(Function, numba.njit(nogil=True, cache=True, error_model="numpy")(function))


def map_in_order(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map over all cores, holding only a few results more than the caller has taken."""
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(urgent.submit(work, item))
        if len(pending) > CORES:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def slices(total: int, size: int) -> list[slice]:
    """Cut range(total) into consecutive slices of at most `size`."""
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]
