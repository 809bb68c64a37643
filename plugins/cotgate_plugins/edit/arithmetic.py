"""Noticing a result that an edit has made false, as in "3 * 5 = 8" after + became *."""

import ast
import operator
import re
from fractions import Fraction
from typing import NamedTuple

from cotgate.text import find_numbers

_OPERATIONS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_NUMBER = r"\(*+\$?(?:\d{1,3}(?:,\d{3})++|\d++)(?:\.\d+)?\)*+"
_SUM = re.compile(rf"(?<![\w%^!).,]){_NUMBER}(?:(?: ?[-+*/×÷] ?| x ){_NUMBER})++ ?=$")
# Before it, these mean that it is only the end of a longer sum.
_GOES_ON_FROM = re.compile(r"(?:[-+*/×÷^]|\b(?:x|of|times|plus|minus)|\d)\s*$")
_NOT_A_PLAIN_RESULT = re.compile(r" ?%| ?[-+*/×÷x^(] ?[\d$(]|,\d|[a-z]|.*\b(?:mod|base|remainder)")
_LONGEST_SUM = 120
_SIGNS = str.maketrans("×x÷", "**/", "$,")
_UNIT_STEPS = {Fraction(10) ** power for power in (-3, -2, 2, 3)} | {60, Fraction(1, 60)}


class Stale(NamedTuple):
    """Where a false result stands, what it says, and what it should."""

    start: int
    end: int
    stated: Fraction
    true: Fraction


def false_result(step: str, changed: int, offset: int) -> Stale | None:
    """For the sum that reaches to `changed`. `offset` is where the step stands in its text."""
    equals = step.find("=", changed)
    opening = max(0, equals - _LONGEST_SUM)
    found = _SUM.search(step, opening, equals + 1) if equals >= 0 else None
    if found is None or found.start() > changed:
        return None
    if _GOES_ON_FROM.search(step[max(0, found.start() - 12) : found.start()]):
        return None
    rest = step[equals + 1 : equals + _LONGEST_SUM]
    result = next(iter(find_numbers(rest)), None)
    if (
        not result
        or rest[: result.start].strip(" $")
        or _NOT_A_PLAIN_RESULT.match(rest, result.end)
    ):
        return None
    value = _value(found[0].rstrip("= ").translate(_SIGNS))
    decimals = len(rest[result.start : result.end].partition(".")[2])
    if value is None or abs(value - result.value) < Fraction(1, 10**decimals):
        return None
    # 4 * 25 = $1.00 is true, in another unit.
    if value and result.value / value in _UNIT_STEPS:
        return None
    start = offset + equals + 1
    return Stale(start + result.start, start + result.end, result.value, value)


def _value(expression: str) -> Fraction | None:
    try:
        tree = ast.parse(expression, mode="eval").body
        return _evaluate(tree) if isinstance(tree, ast.BinOp) else None
    except (SyntaxError, ValueError, KeyError, ZeroDivisionError):
        return None


def _evaluate(node: ast.expr) -> Fraction:
    if isinstance(node, ast.BinOp):
        value: Fraction = _OPERATIONS[type(node.op)](_evaluate(node.left), _evaluate(node.right))
        return value
    return Fraction(str(ast.literal_eval(node)))
