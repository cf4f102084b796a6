"""Split a formula into its response, its common terms and its varying terms."""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

from formulaic import Formula, SimpleFormula
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import Factor, Token
from formulaic.transforms import TRANSFORMS

from bdalib.errors import ModelError

_EXAMPLE = "as in 'y ~ x + (x | group)'"


@dataclass(frozen=True)
class Varying:
    """One term such as (x | a:b): what varies, and by which columns."""

    terms: SimpleFormula
    by: tuple[str, ...]
    correlated: bool


@dataclass(frozen=True)
class Parsed:
    """The parts of a formula."""

    response: SimpleFormula
    common: SimpleFormula
    varying: tuple[Varying, ...]


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Report a failure inside formulaic as a refusal. A formula is code, and can raise anything."""
    try:
        yield
    except (ModelError, MemoryError):
        raise
    except Exception as error:
        detail = re.sub(r"\x1b\[[\d;]*m", "", str(error))
        raise ModelError(f"Cannot use {what}: {detail}") from error


def parse_terms(text: str, columns: Iterable[str] = ()) -> SimpleFormula:
    """One side of a formula. A dot stands for `columns`."""
    return _terms(text, tuple(columns))


@lru_cache  # a model is often fitted again with another prior, and parsing is much of a small fit
def _terms(text: str, columns: tuple[str, ...]) -> SimpleFormula:
    with reading(f"the terms {text!r}"):
        terms = Formula(text, _context={"__formulaic_variables_available__": list(columns)})
    if not isinstance(terms, SimpleFormula):
        raise ModelError(
            f"Cannot use the terms {text!r}: a formula has one '~', and each '|' stands in "
            f"parentheses of its own, {_EXAMPLE}."
        )
    return terms


def parse(formula: str, columns: Iterable[str] = ()) -> Parsed:
    """Parse 'y ~ x + (x | g)'. The bars are cut out first; formulaic reads everything else."""
    if not isinstance(formula, str):
        raise ModelError(f"The formula must be a string, {_EXAMPLE}.")
    return _parse(formula, tuple(columns))


@lru_cache
def _parse(formula: str, columns: tuple[str, ...]) -> Parsed:
    with reading(f"the formula {formula!r}"):
        tokens = list(tokenize(formula))
    # Positions of the operators and brackets that are not inside a name or a Python call.
    marks = [
        (position, formula[position])
        for token in tokens
        if token.kind in (Token.Kind.OPERATOR, Token.Kind.CONTEXT)
        for position in range(token.source_start or 0, (token.source_end or 0) + 1)
    ]
    tilde = next((position for position, mark in marks if mark == "~"), 0)
    if not formula[:tilde].strip() or not formula[tilde + 1 :].strip():
        raise ModelError(f"The formula needs a response, a '~' and some terms, {_EXAMPLE}.")
    response = parse_terms(f"0 + {formula[:tilde]}")

    common, varying, depth, resume, opened = "", [], 0, tilde + 1, 0
    bars: list[int] = []
    for position, mark in marks:
        depth += (mark == "(") - (mark == ")")
        if mark == "(" and depth == 1:
            opened, bars = position, []
        elif mark == "|" and depth == 1:
            bars.append(position)
        elif mark == ")" and depth == 0 and bars:
            before, after = formula[tilde:opened].rstrip(), formula[position + 1 :].lstrip()
            if not before.endswith(("~", "+")) or after[:1] not in "+-" or bars[-1] - bars[0] > 1:
                raise ModelError(
                    f"Cannot use {formula[opened : position + 1]!r} there: a varying term has one "
                    f"'|' or '||' and is added to the rest with '+', {_EXAMPLE}."
                )
            left, right = formula[opened + 1 : bars[0]], formula[bars[-1] + 1 : position]
            varying += _varying(left, right, correlated=len(bars) == 1)
            common += "1" if before == "~" else formula[resume:opened].rstrip().removesuffix("+")
            resume = position + 1
    taken = {*columns_in(response), *(name for term in varying for name in term.by)}
    others = [name for name in columns if name not in taken]
    return Parsed(response, parse_terms(common + formula[resume:], others), tuple(varying))


def _varying(left: str, right: str, *, correlated: bool) -> list[Varying]:
    terms = parse_terms(left)
    groupings = parse_terms(f"0 + {right}") if right.strip() else []
    factors = [factor for grouping in groupings for factor in grouping.factors]
    plain = all(factor.eval_method is Factor.EvalMethod.LOOKUP for factor in factors)
    if not (left.strip() and len(terms) and factors and plain):
        raise ModelError(
            f"Cannot use '({left}|{right})': put at least one term before the bar, and after it "
            "only names of columns, joined by ':' or '/'."
        )
    return [Varying(terms, tuple(f.expr for f in g.factors), correlated) for g in groupings]


def columns_in(terms: SimpleFormula) -> dict[str, bool]:
    """The columns that some terms read, each with whether it stands bare inside C(...)."""
    found: dict[str, bool] = {}
    for factor in (factor for term in terms for factor in term.factors):
        for name, as_factor in columns_in_factor(factor).items():
            found[name] = found.get(name, False) or as_factor
    return found


def columns_in_factor(factor: Factor) -> dict[str, bool]:
    """As `columns_in`, for one factor. formulaic's own list omits a column named like `scale`."""
    if factor.eval_method is not Factor.EvalMethod.PYTHON:
        return {factor.expr: False} if factor.eval_method is Factor.EvalMethod.LOOKUP else {}
    code = re.sub(r"`([^`]*)`", lambda quoted: f"Q({quoted[1]!r})", factor.expr)
    with reading(f"the term {factor.expr!r}"):
        nodes = list(ast.walk(ast.parse(code.strip())))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    functions = [call.func for call in calls]
    modules = [node.value for node in nodes if isinstance(node, ast.Attribute)]
    in_c = [arg for call in calls if ast.unparse(call.func) == "C" for arg in call.args[:1]]
    coding = [arg for call in calls if ast.unparse(call.func) == "C" for arg in call.args[1:]]
    found = {}
    for node in nodes:
        match node:
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
                found[name] = node in in_c
            case ast.Name(id=name) if node not in functions:
                if not (name in TRANSFORMS and node in modules + coding):
                    found[name] = node in in_c
    return found
