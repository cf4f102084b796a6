"""A second thread, for work that stays inside NumPy long enough to leave the interpreter free."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from math import prod

import numpy as np

from bdalib.numerics import Array
from bdalib.progress import progress


def each[R](task: Callable[[slice], R], parts: Sequence[slice], what: str) -> list[R]:
    """The task's result on each part, under the caller's floating-point settings."""
    if len(parts) < 40:  # too few to pay for passing the interpreter back and forth
        return [task(part) for part in progress(parts, what)]
    context = copy_context()
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda part: context.copy().run(task, part), parts)
        return [result for _, result in zip(progress(parts, what), results, strict=True)]


def normals(
    shapes: Sequence[tuple[int, ...]], rng: np.random.Generator
) -> Callable[[], list[Array]]:
    """Start on arrays of standard normals, and return a function that waits for them.

    Many are drawn in the background, from a stream of their own, so timing changes no result.
    """
    if sum(map(prod, shapes)) < 200_000:
        drawn = [rng.standard_normal(shape) for shape in shapes]
        return lambda: drawn
    stream, pool = np.random.default_rng(rng.integers(2**63, size=2)), ThreadPoolExecutor(1)
    future = pool.submit(lambda: [stream.standard_normal(shape) for shape in shapes])
    pool.shutdown(wait=False)
    return future.result
