"""A second thread, for work that stays inside NumPy long enough to leave the interpreter free."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import numpy as np

from bdalib.numerics import Array
from bdalib.numerics.stacked import chunks
from bdalib.progress import progress


def each[R](task: Callable[[slice], R], parts: Sequence[slice], what: str) -> list[R]:
    """The task's result on each part, under the caller's floating-point settings."""
    if len(parts) < 8:  # too few to pay for passing the interpreter back and forth
        return [task(part) for part in progress(parts, what)]
    context = copy_context()
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda part: context.copy().run(task, part), parts)
        return [result for _, result in zip(progress(parts, what), results, strict=True)]


def draw_each(
    task: Callable[[slice, np.random.Generator], list[Array]],
    shapes: Sequence[tuple[int, ...]],
    size: int,
    work: int,
    rng: np.random.Generator,
) -> list[Array]:
    """Arrays (*shape, size), which the task draws a part at a time. One draw takes `work` numbers.

    Each part has a stream of its own, so timing changes no result.
    """
    if len(parts := chunks(size, work)) == 1:
        return task(parts[0], rng)
    drawn, key = [np.empty((*shape, size)) for shape in shapes], rng.integers(2**63)

    def fill(part: slice) -> None:
        stream = np.random.default_rng([key, part.start])
        for whole, values in zip(drawn, task(part, stream), strict=True):
            whole[..., part] = values

    each(fill, parts, "Drawing")
    return drawn


def standard_normals(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Independent N(0, 1) draws. As above, each part has a stream of its own."""
    drawn, key = np.empty(shape), rng.integers(2**63)

    def fill(part: slice) -> None:
        np.random.default_rng([key, part.start]).standard_normal(out=drawn.reshape(-1)[part])

    each(fill, chunks(drawn.size, 1), "Drawing")
    return drawn
