"""The program that compares formulas: a line of JSON in, and True, False or None out."""

import json
import re
import signal
import sys
from typing import Any

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, latex2sympy
from sympy.core.relational import Relational

_AS_WRITTEN = ConversionConfig(lowercase_symbols=False)
_DIGITS = 30
# Fixed, so that a result never depends on chance.
_POINTS = [sympy.Rational(*pair) for pair in ((17, 13), (29, 11), (43, 19), (7, 23), (53, 17))]
_DECIMAL = re.compile(r"-?\(\\frac\{\d+\}\{1(00+)\}\)")


def compare(first: str, second: str) -> bool | None:
    ours, theirs = (
        latex2sympy(text, normalization_config=None, conversion_config=_AS_WRITTEN)
        for text in (first, second)
    )
    verdict = _same(ours, theirs)
    places = [len(found[1]) for text in (first, second) if (found := _DECIMAL.fullmatch(text))]
    if verdict is False and places and ours.is_number and theirs.is_number:
        # 3.14 is a way to write π, and 3.1416 too.
        return None if abs(ours - theirs) <= sympy.Rational(1, 2 * 10 ** min(places)) else False
    return verdict


def _same(first: Any, second: Any) -> bool | None:
    if first == second:
        return True
    if isinstance(first, Relational) and isinstance(second, Relational):
        return _same_relation(first, second)
    if isinstance(first, sympy.MatrixBase) and isinstance(second, sympy.MatrixBase):
        return first.shape == second.shape and _all(map(_same, first, second))
    if isinstance(first, sympy.Expr) and isinstance(second, sympy.Expr):
        return _is_zero((first - second).doit())
    if all(isinstance(each, sympy.FiniteSet | sympy.Expr) for each in (first, second)):
        ours, theirs = (e.args if isinstance(e, sympy.FiniteSet) else (e,) for e in (first, second))
        return len(ours) == len(theirs) and _all(_is_among(item, theirs) for item in ours)
    return None


def _same_relation(first: Any, second: Any) -> bool | None:
    first, second = (each.reversed if ">" in each.rel_op else each for each in (first, second))
    if first.rel_op != second.rel_op:
        return False
    ratio = sympy.simplify((first.lhs - first.rhs) / (second.lhs - second.rhs))
    if ratio.is_number:
        return bool(ratio.is_positive or ("<" not in first.rel_op and ratio.is_nonzero))
    # An equation may have been multiplied through, or have its solutions in another form.
    linear = all((each.lhs - each.rhs).is_polynomial() for each in (first, second))
    return False if linear else None


def _is_zero(difference: Any) -> bool | None:
    if difference.is_Rational:
        return bool(difference == 0)
    symbols = sorted(difference.free_symbols, key=str)
    point = {name: _POINTS[i % len(_POINTS)] + i // len(_POINTS) for i, name in enumerate(symbols)}
    if sympy.simplify(difference) == 0:
        return True
    value = difference.evalf(_DIGITS, subs=point, strict=True)
    return False if value.is_number and value.is_zero is False and value is not sympy.nan else None


def _is_among(item: Any, others: Any) -> bool | None:
    verdicts = [_same(item, other) for other in others]
    return True if True in verdicts else None if None in verdicts else False


def _all(verdicts: Any) -> bool | None:
    found = list(verdicts)
    return False if False in found else None if None in found else True


def main() -> None:
    for line in sys.stdin.buffer:
        first, second, seconds = json.loads(line)
        # With no handler the signal ends the process, even in the middle of a multiplication.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            verdict = compare(first, second)
        except Exception:  # The parser raises a bare Exception for what it can't read.
            verdict = None
        print(verdict, flush=True)


if __name__ == "__main__":
    main()
