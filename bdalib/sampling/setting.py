"""The numerical setting in which every sampler runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)


@contextmanager
def sampling() -> Iterator[None]:
    """No floating-point warnings, and one BLAS thread.

    Proposals far in the tails overflow; they are rejected, and every result is then diagnosed.
    The matrices are small, so more threads would only wait on one another.
    """
    # glibc hands freed memory back to the system, and faults it in again at every step, until it
    # has seen a block this large freed. The block is never touched, so it costs nothing.
    np.empty(4_000_000)
    with np.errstate(all="ignore"), _libraries().limit(limits=1, user_api="blas"):
        yield
