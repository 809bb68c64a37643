"""Noticing a result that an edit has made false, as in "3 * 5 = 8" after + became *."""

import ast
import operator
import re
from fractions import Fraction

from cotgate import find_numbers

_OPERATIONS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_SUM = re.compile(r"(?<![\w%^!)])\(*\$?\d[-+*/×÷x$()\d., ]*= ?$")
_LONGEST_SUM = 120
_SIGNS = str.maketrans("×x÷", "**/", "$,")


def false_result(step: str, changed: int) -> tuple[int, int] | None:
    """Where the result stands, if the sum that reaches to the offset `changed` does not give it."""
    equals = step.find("=", changed)
    opening = max(0, equals - _LONGEST_SUM)
    found = _SUM.search(step[opening : equals + 1]) if equals >= 0 else None
    if found is None or opening + found.start() > changed:
        return None
    # An operator just before it means that this is only the end of a longer sum.
    if re.search(
        r"[-+*/×÷^]\s*$|\b(?:x|of|times|plus|minus)\s*$", step[: opening + found.start()][-12:]
    ):
        return None
    rest = step[equals + 1 : equals + _LONGEST_SUM]
    result = next(iter(find_numbers(rest)), None)
    if result is None or rest[: result.start].strip(" $"):
        return None
    if re.match(r"%| ?[-+*/×÷x^(] ?[\d$(]| percent| cents", rest[result.end :]):
        return None
    value = _value(found[0].rstrip("= ").translate(_SIGNS))
    decimals = len(rest[result.start : result.end].partition(".")[2])
    if value is None or abs(value - result.value) < Fraction(1, 10**decimals):
        return None
    return equals + 1 + result.start, equals + 1 + result.end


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
