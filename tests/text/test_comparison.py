import asyncio
import random
import re
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotgate.llm import compare_decisions, maths
from cotgate.text import Decision, Question, TextComparer, find_numbers, format_number, word_count

SAME = [
    ("5:00 PM Berlin time", "17:00 Berlin time"),
    ("33.3%", "1/3"),
    ("25%", "0.25"),
    ("3/5", "60%"),
    ("负5", "-5"),
    ("0,125", "0.125"),
    ("12 500", "12500"),
    ("1.487,50 €", "1487.5 €"),
    ("1.487,50 €", "€1,487.50"),
    ("5000 mg", "5 g"),
    ("4 pm", "16:00"),
    ("2025-03-04", "March 4, 2025"),
    ("$2M", "2 million dollars"),
    ("3½", "3.5"),
    ("(3,4)", "(3, 4)"),
    ("\\{1,2\\}", "\\{2,1\\}"),
    ("x = 3", "3"),
    ("x < 3", "3 > x"),
    ("2\\sqrt{2}", "\\sqrt{8}"),
    ("(x+1)^2", "x^2+2x+1"),
    ("1/3", "0.33"),
    ("18", "eighteen"),
    ("18 eggs", "18"),
    ("wrong colour", "Wrong color"),
    ("yes", "True"),
    ("4/5", "4 out of 5"),
    ("2 hours", "120 minutes"),
    ("0°C", "32°F"),
    ("5 m/s", "18 km/h"),
    ("9.8 m/s²", "9.8 m/s^2"),
    ("1e3", "1000"),
    ("1.5 × 10^3", "1500"),
    ("১৮", "18"),
    ("SELECT a FROM t WHERE id = 1", "select a from t where id=1;"),
    (
        "SELECT COUNT(*) AS n FROM t x WHERE x.a > 1 AND b = 2",
        "SELECT COUNT(*) FROM t WHERE b = 2 AND a > 1",
    ),
    ("5 dozen", "60"),
    ("2 lakh", "200000"),
    ("3.10", "3.1"),
    ("-$3", "$-3"),
    ("**18**", "$18$"),
    ("\\frac{1}{2}", "0.5"),
    ("5\\text{ cm}", "5 cm"),
    ("30^\\circ", "30°"),
]
DIFFERENT = [
    ("A, C", "A, D"),
    ("B、C", "B、D"),
    ("5 mg", "5 g"),
    ("4 pm", "4 am"),
    ("$2M", "$2K"),
    ("3千元", "3百元"),
    ("–7", "7"),
    ("negative 40", "40"),
    ("±12", "12"),
    ("3½", "3¼"),
    ("16π", "16"),
    ("7√3", "7√2"),
    ("pi/3", "3"),
    ("6:30", "2:10"),
    ("March 3, 2025", "March 4, 2025"),
    ("7,5", "5,7"),
    ("1/2^70", "1/2^71"),
    ("a = b", "a != b"),
    ("5 km", "5 m"),
    ("5 Million", "5"),
    ("负5", "5"),
    ("0,125", "125"),
    ("12 500", "12"),
    ("5 mg", "5 Mg"),
    ("2025-03-04", "2025-04-03"),
    ("$5", "€5"),
    ("(3, 4)", "(4, 3)"),
    ("[1,2)", "[1,2]"),
    ("x<3", "x<=3"),
    ("(x+1)^2", "x^2+1"),
    ("18 eggs", "20"),
    ("18 eggs", "180"),
    (">5", "<5"),
    ("A+", "A-"),
    ("C++", "C"),
    ("eligible", "ineligible"),
    ("approved", "not approved"),
    ("Paris", "Lyon"),
    ("A17", "A18"),
    ("/tmp/a", "/tmp/b"),
    ("4/5", "3/5"),
    ("20°C", "20°F"),
    ("26 m^2", "26 m^3"),
    ("10-15", "10-16"),
    ("DELETE FROM t WHERE id = 1", "DELETE FROM t"),
    ("SELECT a FROM t ORDER BY a", "SELECT a FROM t ORDER BY a DESC"),
    ("SELECT a FROM t WHERE a > 1", "SELECT a FROM t WHERE a >= 1"),
    ("SELECT a FROM t WHERE n = 'Bo'", "SELECT a FROM t WHERE n = 'bo'"),
    ("We will refund you.", "We will not refund you."),
    ("同意", "不同意"),
    ("Monday", "Tuesday"),
    ("12 vans and 9 cars", "12 vans and 8 cars"),
    ("12 vans and 9 cars", "9 vans and 12 cars"),
    ("5!", "5"),
    ("left", "right"),
    ("1:5", "1:6"),
    ("10 MB", "10 Mb"),
    ("ฟรี", "ฟรื"),
]
CANNOT_TELL = [
    (
        "SELECT a FROM t WHERE b IN (SELECT c FROM u)",
        "SELECT a FROM t WHERE b IN (SELECT c FROM u GROUP BY c)",
    ),
    ("120/80 mmHg", "150/100 mmHg"),
    ("Python 3.10", "Python 3.1"),
    ("Sci/Tech", "Science/Technology"),
    ("5 km", "1e999 m"),
    ("5 cats", "5 dogs"),
    ("SELECT MAX(a) FROM t", "SELECT a FROM t ORDER BY a DESC LIMIT 1"),
    ("18 eggs", "18 hens"),
    ("at least 5", "5"),
    ("5 or more", "5"),
    ("007", "7"),
    ("approve", "approved"),
    ("yes", "approved"),
    ("/tmp/A", "/tmp/a"),
    ("4/5", "4"),
    ("3.14", "\\pi"),
    ("1 hour 30 minutes", "90 minutes"),
    ("50 cents", "$0.50"),
    ("2, 3", "3, 2"),
    ("$18", "18"),
    ("5 mg", "5"),
    ("X", "x"),
    ("CO", "Co"),
    ("1,234", "1.234"),
    ("5%", "5‰"),
    ("5 kg", "5 KG"),
    ("cancel_order", "cancel order"),
    ("30°", "30"),
]


async def compare(first, second, question="How many eggs?"):
    """The result, which must be the same both ways round."""
    asked, pair = (
        Question(question, reply=first),
        [Decision("label", first), Decision("label", second)],
    )
    results = {await compare_decisions(a, b, asked) for a, b in (pair, pair[::-1])}
    assert len(results) == 1
    return results.pop()


@pytest.mark.parametrize(
    ("pairs", "result"),
    [(SAME, True), (DIFFERENT, False), (CANNOT_TELL, None)],
    ids=["same", "different", "can't tell"],
)
async def test_decisions_are_compared_by_all_their_parts(pairs, result):
    assert [pair for pair in pairs if await compare(*pair) is not result] == []


@pytest.mark.parametrize(
    ("question", "first", "second", "same"),
    [
        ("Wie viele Stunden dauert die Fahrt denn?", "2 Stunden", "120 Minuten", True),
        ("Wie viele Einwohner hat die Stadt heute?", "5 Millionen", "5.000.000", True),
        ("Wie viele Einwohner hat die Stadt heute?", "1.250", "1,25", None),
        ("Wann ist die Frist für den Antrag?", "31. März 2025", "31.03.2025", True),
        ("Сколько жителей в этом городе?", "5 тысяч", "5 миллионов", False),
        ("Is it a profit or a loss, and how much?", "$5 loss", "$5", None),
        ("How many minutes?", "2 hours", "120", True),
        ("How many mg?", "5 mg", "5", True),
        ("How many dollars?", "$18", "18", True),
        ("How many steps, left or right?", "5 steps left", "5 steps right", None),
        ("Select all that apply.\nA. x\nB. y\nC. z", "A, C", "C and A", True),
        ("Rank them.\nA. x\nB. y\nC. z", "A, C, B", "C, A, B", False),
        ("Which flies?\nA. a dog\nB. a sparrow", "(B) Sparrow", "b", True),
        ("Which dose?\nA. 5 mg\nB. 5 g", "(A) 5 mg", "(A) 5 g", None),
    ],
)
async def test_question_says_how_to_read_them(question, first, second, same):
    assert await compare(first, second, question) is same


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (1, "1.0", True),
        (True, "true", True),
        (True, 1, False),
        (-5e-7, 5e-7, False),
        (["billing"], "billing", True),
        (["a", "b"], ["a"], False),
        (["a", "b"], ["b", "a"], None),
        (None, "x", False),
        ("if x:\n    a()\nb()", "if x:\n    a()\n    b()", None),
    ],
)
def test_json_values_are_compared_by_meaning(first, second, same):
    assert TextComparer(Question()).same_value(first, second) is same


# Each pair of brackets holds characters of which any two give the decision another meaning.
FORMS = [
    "{ -}{123456789}{0123456789}.{0123456789}{123456789} { mkμ}{gLs}",
    "{$€£}{123456789}{0123456789}{KMB}",
    "{123456789}{千百万}元",
    "{ -–±}{123456789}{ ½¼¾π%}",
    "{123456789}{ :}{012345}{0123456789} {ap}m",
    "20{012}{0123456789}-0{123456789}-{01}{123456789}",
    "{AB}, {CD}, {EFG}",
    "答案{AB}、{CDE}",
    "x {=<>≠} {23456789}",
    "{23456789}√{2357}",
    "1/2^{67}{0123456789}",
    "({123}, {456}{)]}",
    "{123456789} vans and {123456789} {cb}ars",
    "{12345}/{59}",
    "{১২৩৪}{০১২৩} টাকা",
    "DELETE FROM t{123} WHERE id {=<>} {123456789}",
    "/srv/{abAB}pp/v{123}.{ch}",
    "{ABCD}{+ -}",
    "We pay {$€}{123456789}0 on {MS}onday.",
]


async def test_one_character_that_alters_the_meaning_is_never_the_same():
    generator, tried = random.Random(16), 0
    for form in FORMS * 30:
        parts = re.split(r"\{(.*?)\}", form)
        written = [generator.choice(part) if i % 2 else part for i, part in enumerate(parts)]
        place = generator.randrange(1, len(parts), 2)
        other = generator.choice(parts[place].replace(written[place], ""))
        if {other, written[place]} in ({"-", "–"},):
            continue
        first, second = "".join(written), "".join([*written[:place], other, *written[place + 1 :]])
        assert await compare(first.strip(), second.strip()) is not True, (first, second)
        tried += 1
    assert tried > 500


BITS = [
    *"10.,-/ {}$%^(e:A",
    "\\frac{",
    " mg",
    "万",
    "½",
    "March",
    "SELECT a FROM ",
    "\ud83d",
    "²",
    "٣",
]
texts = st.lists(st.sampled_from(BITS), max_size=8).map("".join)


@given(texts, texts)
def test_any_two_texts_get_a_result(first, second):
    same = TextComparer(Question()).same_text
    assert same(first, second) in (True, False, None)
    assert same(first, first) is True


@given(st.fractions(-(10**9), 10**9, max_denominator=1000))
def test_a_written_number_reads_back(value):
    assert [number.value for number in find_numbers(format_number(value))] == [Fraction(value)]


async def test_formula_that_never_evaluates_is_given_up_on_and_harms_no_other(monkeypatch):
    monkeypatch.setattr(maths, "_CPU_SECONDS", 0.5)
    endless = [Decision("maths", "9^{9^{9^{9}}}"), Decision("maths", "x+1")]
    assert await compare_decisions(*endless, Question()) is None
    monkeypatch.undo()
    crowd = await asyncio.gather(
        *(compare(f"(x+{n})^2", f"x^2+{2 * n}x+{n * n}") for n in range(1, 9))
    )
    assert crowd == [True] * 8


def test_bopomofo_is_counted_like_the_chinese_that_it_spells():
    assert word_count("ㄋㄧㄏㄠ") == word_count("你好你好") == 2
