"""Comparing two decisions as they were written. "Same" needs every part of both accounted for."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from text_to_num import alpha2digit

from cotgate.text.comparison import formulas
from cotgate.text.comparison.code import is_sql, same_code
from cotgate.text.comparison.moments import moment_in, same_moment
from cotgate.text.comparison.options import chosen_options, same_options
from cotgate.text.comparison.phrases import same_phrase
from cotgate.text.comparison.quantities import is_measure, numbers_in, same_quantities
from cotgate.text.comparison.terms import Term, terms_of, tidy
from cotgate.text.question import Question

Algebra = Callable[[str, str], bool | None]
"""Says whether two formulas in LaTeX are equal, or gives None if it can't tell."""
_Listed = tuple[str, list[str]]
_SPELLS_NUMBERS = frozenset({"en", "de", "es", "fr", "it", "nl", "pt"})
# A path, an address, a code such as A17, or a name such as cancel_order.
_IDENTIFIER = re.compile(
    r"(?=[!-~]*(?:[A-Za-z]{2}[\\_@.]|[/\\_@.][a-z]{2}|[_.][A-Z]{2}|^/|\b[A-Z]+-?\d|[a-z]{2}-?\d))[\w/\\@.:~?&=*-]+",
    re.ASCII,
)
_BRACKETED = re.compile(r"(\\?[(\[{])(.*?)(\\?[)\]}])")
_LONGEST = 4000
_MOST_ITEMS = 30


@dataclass(frozen=True)
class TextComparer:
    """Compares two answers to `question` by rule, with no model.

    Its methods return True if the answers mean the same, False if they differ, and None if rules
    can't tell. To compare two `Decision`s, use `cotgate.llm.compare_decisions`.

    `algebra` is a function that compares two formulas in LaTeX; without it, formulas that are
    written differently give None. `lenient` is for an answer key, which often rounds a number and
    leaves out its unit. `prose` says that the texts are sentences, and not labels.
    """

    question: Question
    algebra: Algebra | None = None
    lenient: bool = False
    prose: bool = False

    def same_text(self, first: str, second: str) -> bool | None:
        """Compare two numbers, quantities, dates, options, formulas, SQL queries or phrases."""
        if first == second:
            return True
        if is_sql(first) and is_sql(second):
            return same_code(first, second, "sql")
        if max(len(first), len(second)) > _LONGEST:
            return True if first.split() == second.split() else None
        first, second = tidy(first), tidy(second)
        return self._same_tidy(first, second) if first and second else None

    def same_value(self, first: Any, second: Any) -> bool | None:
        """Compare two JSON values that are not objects.

        Lists are compared item by item. The same items in another order give None.
        """
        if isinstance(first, list) or isinstance(second, list):
            first, second = (
                v if isinstance(v, list) else [v] * (v is not None) for v in (first, second)
            )
            return self._same_items(first, second, self.same_value, reordered=None)
        if isinstance(first, str) and isinstance(second, str):
            if "\n" in first + second:
                return same_code(first, second, "")  # Its layout may matter.
            if first.strip() and second.strip():
                return self.same_text(first, second)
            return first.strip() == second.strip()
        if first is None or second is None:
            return True if first is second else None if not (first or second) else False
        if str not in (type(first), type(second)):
            return first == second and isinstance(first, bool) == isinstance(second, bool)
        return TextComparer(Question(), self.algebra, self.lenient).same_text(
            str(first), str(second)
        )

    def _same_tidy(self, first: str, second: str) -> bool | None:
        question = self.question
        if first == second:
            return True
        picked = chosen_options(first, question), chosen_options(second, question)
        if picked[0] and picked[1]:
            return same_options(picked[0], picked[1], question)
        first, second = _values_of(first, second)
        moments = [moment_in(text, question.language) for text in (first, second)]
        if not any(moments):
            moments = [
                moment_in(text, question.language) for text in _without_common_end(first, second)
            ]
        if moments[0] and moments[1]:
            return same_moment(moments[0], moments[1])
        ours, theirs = self._terms(first), self._terms(second)
        numbered = bool(numbers_in(ours)), bool(numbers_in(theirs))
        if all(numbered) and is_measure(ours, question) and is_measure(theirs, question):
            return same_quantities(ours, theirs, question, lenient=self.lenient)
        symbolic = formulas.is_symbolic(first) and formulas.is_symbolic(second)
        if symbolic and (lists := _lists(first, second)):
            return self._same_lists(*lists)
        if symbolic and any(map(_is_algebra, (first, second))):
            return self._same_formula(first, second)
        if _IDENTIFIER.fullmatch(first) and _IDENTIFIER.fullmatch(second):
            return None if first.lower() == second.lower() else False
        if any(moments) or (question.options and any(picked)):
            return None
        if all(numbered):
            return same_quantities(ours, theirs, question, lenient=self.lenient)
        return None if any(numbered) else same_phrase(ours, theirs, question, free=self.prose)

    def _terms(self, text: str) -> list[Term]:
        text = re.sub(r"^0+(?=\d+$)", "", text) if self.lenient else text
        return terms_of(with_digits(text, self.question.language), self.question)

    def _same_formula(self, first: str, second: str) -> bool | None:
        if first.replace(" ", "") == second.replace(" ", "") and not re.search(
            r"\d \d", first + "|" + second
        ):
            return True
        if self.question.decimal_comma:
            first, second = (re.sub(r"(?<=\d),(?=\d)", ".", text) for text in (first, second))
        return self.algebra and self.algebra(formulas.as_latex(first), formulas.as_latex(second))

    def _same_lists(self, first: _Listed, second: _Listed) -> bool | None:
        brackets = {first[0], second[0]}
        reordered = None if "" in brackets else all("{" in each for each in brackets)
        same = self._same_items(first[1], second[1], self.same_text, reordered=reordered)
        if same and len(brackets) > 1:
            return None if "" in brackets else False
        return same

    @staticmethod
    def _same_items(
        first: Sequence[Any],
        second: Sequence[Any],
        same: Callable[[Any, Any], bool | None],
        *,
        reordered: bool | None,
    ) -> bool | None:
        """`reordered` is the result for the same items in another order."""
        if len(first) != len(second):
            return False
        verdicts = [same(a, b) for a, b in zip(first, second, strict=True)]
        if False not in verdicts:
            return None if None in verdicts else True
        if len(first) > _MOST_ITEMS:
            return reordered if sorted(map(str, first)) == sorted(map(str, second)) else False
        rest = list(second)
        for item in first:
            matches = [same(item, other) for other in rest]
            if True not in matches:
                return None if None in matches and reordered is not False else False
            del rest[matches.index(True)]
        return reordered


def with_digits(text: str, language: str) -> str:
    """If it opens with a number in words, such as "eighteen eggs"."""
    if language not in _SPELLS_NUMBERS or re.search(r"[\d\ud800-\udfff]", text):
        return text
    spelt: str = alpha2digit(text, language, 0)
    return spelt if re.match(r"(?:(?i:negative|minus) |-)?\d+\b", spelt) else text


def _lists(first: str, second: str) -> tuple[_Listed, _Listed] | None:
    ours, theirs = _listed(first), _listed(second)
    counts = len(ours[1]), len(theirs[1])
    # 7,5 may be the pair 7, 5.
    unsure = min(counts) == 1 and re.search(r"\d,\d", first + " " + second)
    return (ours, theirs) if max(counts) > 1 and not unsure else None


def _listed(text: str) -> _Listed:
    """Its brackets, and the items between them."""
    for found in (_BRACKETED.fullmatch(text), None):
        inside = found[2] if found else text
        items, depth, start = [], 0, 0
        for mark in re.finditer(
            r"[(\[{]|[)\]}]|;|,(?!\d)|(?<!\d)," + ("|," if found else ""), inside
        ):
            depth += (mark[0] in "([{") - (mark[0] in ")]}")
            if depth < 0:
                break
            if not depth and mark[0] in ",;":
                items.append(inside[start : mark.start()].strip())
                start = mark.end()
        if depth == 0 and items:
            return (found[1][-1] + found[3][-1] if found else ""), [*items, inside[start:].strip()]
    return "", [text]


def _values_of(first: str, second: str) -> tuple[str, str]:
    """Without a name such as "x =" that only one has, or that both share."""
    (ours, our_value), (theirs, their_value) = map(formulas.without_name, (first, second))
    relation = re.search("[=<>≤≥≠]|\\\\[lgn]e", f"{our_value} {their_value}")
    named_alike = ours == theirs or not (ours and theirs)
    return (our_value, their_value) if named_alike and not relation else (first, second)


def _without_common_end(first: str, second: str) -> tuple[str, str]:
    """Such as "Berlin time", after two ways to write an hour."""
    ours, theirs = first.split(), second.split()
    while ours[1:] and theirs[1:] and ours[-1] == theirs[-1] and re.fullmatch(r"\D{3,}", ours[-1]):
        ours, theirs = ours[:-1], theirs[:-1]
    return " ".join(ours), " ".join(theirs)


def _is_algebra(text: str) -> bool:
    """A grade such as A+ is none, and nor is a bound such as >5."""
    return formulas.is_formula(text) and not re.search(r"[-+#]$|^[<>≤≥]", text)
