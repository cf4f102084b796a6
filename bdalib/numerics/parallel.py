"""A second thread, for work that stays inside NumPy long enough to leave the interpreter free."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from bdalib.progress import progress


def each[R](task: Callable[[slice], R], parts: Sequence[slice], what: str) -> list[R]:
    """The task's result on each part, under the caller's floating-point settings."""
    if len(parts) < 40:  # too few to pay for passing the interpreter back and forth
        return [task(part) for part in progress(parts, what)]
    context = copy_context()
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda part: context.copy().run(task, part), parts)
        return [result for _, result in zip(progress(parts, what), results, strict=True)]
