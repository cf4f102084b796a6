"""Independent pieces of work on two threads. NumPy releases the interpreter on large arrays."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import numpy as np

from bdalib.progress import progress


def each[T, R](task: Callable[[T], R], pieces: Sequence[T], what: str = "Working") -> list[R]:
    """The task's result on each piece, under the caller's floating-point settings."""
    if len(pieces) < 2:
        return list(map(task, pieces))
    context = copy_context()
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda piece: context.copy().run(task, piece), pieces)
        return [result for _, result in zip(progress(pieces, what), results, strict=True)]


def with_streams[T](
    pieces: Sequence[T], rng: np.random.Generator
) -> list[tuple[T, np.random.Generator]]:
    """Give each piece its own random numbers, so that no result depends on the threads' timing."""
    if len(pieces) == 1:
        return [(pieces[0], rng)]
    seeds = rng.integers(2**63, size=len(pieces)).tolist()
    streams = (np.random.Generator(np.random.SFC64(seed)) for seed in seeds)
    return list(zip(pieces, streams, strict=True))
