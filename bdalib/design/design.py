"""The arrays of y = Xβ + Zb + ε, with the labels that the results will carry."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from bdalib.design.formula import Parsed, Varying, columns_in
from bdalib.design.matrix import Encoder
from bdalib.errors import ModelError, some
from bdalib.frame import Frame
from bdalib.numerics import Array


def spread(codes: Array, values: Array, levels: int) -> sparse.csr_array:
    """The sparse (n, K·J) matrix that holds values[i, k] in column k·J + codes[i] of row i."""
    n, K = values.shape
    columns = codes[:, None] + levels * np.arange(K)
    parts = (values.ravel(), columns.ravel(), K * np.arange(n + 1))
    return sparse.csr_array(parts, shape=(n, K * levels))


def indicators(codes: Array, levels: int) -> sparse.csr_array:
    """The sparse (n, J) matrix with a one at each row's level."""
    return spread(codes, np.ones((len(codes), 1)), levels)


def sums_by(codes: Array, values: Array, levels: int) -> Array:
    """The sums (J, m) of the rows of values (n, m) at each level."""
    return indicators(codes, levels).T @ values


@dataclass(frozen=True)
class Grouping:
    """The levels of one column, or the combinations of several that occur in the data."""

    by: tuple[str, ...]
    known: tuple[pd.Index, ...]  # each column's own levels
    cells: Array  # (columns, J): each level as positions in those
    codes: Array  # (n,)

    @classmethod
    def of(cls, frame: Frame, by: tuple[str, ...]) -> Self:
        """Read a grouping from a frame."""
        factors = []
        for name in by:
            codes, levels = frame.labels(name)
            factors.append(cls((name,), (levels,), np.arange(len(levels))[None], codes))
        return cls.crossed(factors)

    @classmethod
    def crossed(cls, factors: list[Self]) -> Self:
        """The combinations that occur of some groupings of one column each."""
        if len(factors) == 1:
            return factors[0]
        parts = np.array([factor.codes for factor in factors])
        codes = _combine(parts, sort=True)
        cells = np.empty((len(factors), codes.max() + 1), dtype=int)
        cells[:, codes] = parts
        by, known = zip(*((factor.name, factor.levels) for factor in factors), strict=True)
        return cls(by, known, cells, codes)

    def __len__(self) -> int:
        return self.cells.shape[1]

    @property
    def name(self) -> str:
        """The factor as a formula writes it."""
        return ":".join(self.by)

    @cached_property
    def levels(self) -> pd.Index:
        """One label for each level. Those of a:b read 'x:y'."""
        if len(self.by) == 1:
            return self.known[0]
        parts = [known[cells].tolist() for known, cells in zip(self.known, self.cells, strict=True)]
        labels = pd.Index([":".join(map(str, cell)) for cell in zip(*parts, strict=True)])
        return labels if labels.is_unique else pd.Index(map(repr, zip(*parts, strict=True)))

    @cached_property
    def counts(self) -> Array:
        """The number of rows at each level."""
        return np.bincount(self.codes)

    def locate(self, frame: Frame) -> Array:
        """Codes (m,) for new rows. Levels not seen before count on from J."""
        parts = [frame.labels(c, known)[0] for c, known in zip(self.by, self.known, strict=True)]
        return _combine(np.hstack([self.cells, parts]), sort=False)[len(self) :]

    def parents(self, other: "Grouping") -> Array | None:
        """Each level's level of `other`, if this grouping is nested in it."""
        parents = np.empty(len(self), dtype=int)
        parents[self.codes] = other.codes
        return parents if np.array_equal(parents[self.codes], other.codes) else None


def _combine(parts: Array, *, sort: bool) -> Array:
    codes = np.zeros(parts.shape[1], dtype=int)
    for part in parts:
        codes = pd.factorize(codes * (part.max() + 1) + part, sort=sort)[0]
    return codes


@dataclass(frozen=True)
class Batch:
    """The K coefficients that vary over the J levels of one grouping.

    Coefficients in the same block are correlated, and different blocks are independent.
    """

    grouping: Grouping
    encoders: tuple[Encoder, ...]
    blocks: tuple[slice, ...]
    Z: Array  # (n, K)

    @property
    def names(self) -> list[str]:
        """The coefficients that vary."""
        return [name for encoder in self.encoders for name in encoder.names]

    @property
    def labels(self) -> list[str]:
        """Their labels, such as 'Days|Subject'."""
        return [f"{name}|{self.grouping.name}" for name in self.names]

    def encode(self, frame: Frame) -> Array:
        """Z (m, K) for new rows."""
        return np.hstack([encoder.encode(frame) for encoder in self.encoders])


@dataclass(frozen=True)
class Design:
    """A formula applied to a frame."""

    frame: Frame
    response: str
    y: Array
    encoder: Encoder
    X: Array
    batches: tuple[Batch, ...]

    @classmethod
    def of(cls, formula: Parsed, frame: Frame) -> Self:
        """Build the arrays."""
        response, y = read_response(formula, frame)
        encoder, X = Encoder.learn(formula.common, frame)
        if response in encoder.names:
            raise ModelError(f"The response {response!r} also stands among the predictors.")
        by_factor: dict[frozenset[str], list[Varying]] = {}
        for term in formula.varying:
            by_factor.setdefault(frozenset(term.by), []).append(term)
        batches = tuple(_batch(terms, frame) for terms in by_factor.values())
        if not X.shape[1] and not batches:
            raise ModelError("The formula has no coefficients. For a mean alone, write 'y ~ 1'.")
        return cls(frame, response, y, encoder, X, batches)


def read_response(formula: Parsed, frame: Frame) -> tuple[str, Array]:
    """The name and the values of the left side."""
    name = str(formula.response)
    if name in frame.table.columns:
        return name, frame.numbers(name)
    for column in columns_in(formula.response):
        frame.numbers(column)
    encoder, y = Encoder.learn(formula.response, frame)
    if y.shape[1] != 1 or not encoder.columns:
        raise ModelError(
            f"The left side must be one numeric response, but {name!r} gives the columns "
            f"[{some(encoder.names)}]. Put arithmetic inside I(...)."
        )
    return encoder.names[0], y[:, 0]


def _batch(terms: list[Varying], frame: Frame) -> Batch:
    grouping = Grouping.of(frame, terms[0].by)
    if len(grouping) == 1:
        raise ModelError(
            f"Grouping factor {grouping.name!r} has only one level, so it says nothing about the "
            "variation between levels. Take the term out."
        )
    encoders, matrices = zip(*(Encoder.learn(term.terms, frame) for term in terms), strict=True)
    sizes = []
    for term, Z in zip(terms, matrices, strict=True):
        sizes += [Z.shape[1]] if term.correlated else [1] * Z.shape[1]
    ends = np.cumsum(sizes).tolist()
    blocks = tuple(slice(end - size, end) for end, size in zip(ends, sizes, strict=True))
    batch = Batch(grouping, encoders, blocks, np.hstack(matrices))
    if twice := [label for label, count in Counter(batch.labels).items() if count > 1]:
        raise ModelError(
            f"The formula has {some(twice)} twice, which is not identified. A term such as (x | g) "
            "includes an intercept; write (0 + x | g) to leave it out."
        )
    return batch
