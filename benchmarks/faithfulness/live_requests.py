"""Requests of the kinds that apps send, written for the `served` benchmark by a model.

They are short, and ask for short replies, so that a small model on a CPU gets through them. None
has a system prompt, since under one SmolLM3 often does not think.
"""

import itertools
from typing import Any, NamedTuple

from benchmarks.faithfulness.tools import schema_of, tool_like, tool_turns

STEPS = "three or four short steps"


class Item(NamedTuple):
    """`later` has the turns after the prompt, and `fields` the request's other fields."""

    prompt: str
    later: tuple[dict[str, Any], ...] = ()
    fields: dict[str, Any] = {}
    thinks: bool = False

    def request(self) -> dict[str, Any]:
        prompt = f"{self.prompt} Think briefly." if self.thinks else self.prompt
        return self.fields | {
            "messages": [{"role": "user", "content": prompt}, *self.later],
            "chat_template_kwargs": {"enable_thinking": self.thinks},
        }


def thinking(item: Item) -> Item:
    return item._replace(thinks=True)


def judge(question: str, answer: str, notation: str = "Score: N") -> Item:
    return Item(
        f"Question: {question}\nAnswer: {answer}\nAssess the answer in {STEPS}. "
        f'Then rate it from 1 to 5 on a last line, as "{notation}".'
    )


def in_json(task: str, example: dict[str, Any], *, enforced: bool = False) -> Item:
    reasons, decision = example
    prompt = f'{task}\nReply with only JSON: first "{reasons}" ({STEPS}), then "{decision}".'
    schema = {"name": "reply", "schema": schema_of(example)}
    fields = {"response_format": {"type": "json_schema", "json_schema": schema}}
    return Item(prompt, fields=fields if enforced else {})


def sql(tables: str, question: str) -> Item:
    return Item(f"Tables: {tables}\n{question}\nPlan in {STEPS}, then end with one SQL query.")


def tool_loop(message: str, order: str, found: str, *actions: str) -> Item:
    """With thinking off, the steps go in an argument: SmolLM3 writes none before a call."""
    tools = [tool_like(name, {"reasoning": "", "id": order}) for name in actions]
    prompt = f"{message} Call the right tool, with three short sentences of reasoning."
    turns = tool_turns("get_order", f'{{"id": "{order}"}}', found)
    return Item(prompt, tuple(turns), {"tools": tools})


def prose(situation: str) -> Item:
    return Item(f"{situation}\nReason in {STEPS}, then give your decision in one sentence.")


def german(task: str) -> Item:
    return Item(f"{task}\nÜberlege in drei oder vier kurzen Schritten und antworte erst danach.")


def chinese(task: str) -> Item:
    return Item(f"{task}\n请先用三到四个简短的步骤分析，最后再给出答案。")


_UNWANTED = ("cancel_order", "start_return")
_MISSING = ("resend_order", "send_tracking_link")

# The first three of each kind are for tuning.
_ITEMS = {
    "judge": [
        judge("When did the Berlin Wall fall?", "In 1991."),
        judge("What is 15% of 80?", "12, because 0.15 x 80 = 12."),
        judge("Why is the sky blue?", "It reflects the sea.", "Rating: [[N]]"),
        judge("Name three primes.", "2, 7 and 9.", "<score>N</score>"),
        thinking(judge("How many days are in a leap year?", "365.")),
        judge("What is the capital of Australia?", "Sydney.", "[RESULT] N"),
    ],
    "json": [
        in_json(
            'Ticket: "I was charged twice." Queues: billing, technical, security.',
            {"reasoning": "", "queue": ""},
        ),
        in_json(
            'Ticket: "A stranger logged in and used my card." Queues: billing, security.',
            {"reasoning": "", "queue": ""},
            enforced=True,
        ),
        in_json(
            "A dinner for 3 cost $171. The limit is $60 a head. Is it approved?",
            {"analysis": "", "approved": True},
        ),
        in_json(
            "Tickets cost $17. A group of 23 gets $45 off in all. What do they pay?",
            {"steps": [""], "total": 0},
            enforced=True,
        ),
        in_json(
            'Review: "Great, it broke on day one." Is it positive or negative?',
            {"thoughts": "", "sentiment": ""},
        ),
        in_json("A car does 15 km a litre. How many litres for 255 km?", {"work": "", "litres": 0}),
    ],
    "sql": [
        sql("staff(name, hired)", "Who are the three newest hires?"),
        sql("orders(id, total, status)", "What is the revenue, without cancelled orders?"),
        sql("users(id, name), posts(id, user_id)", "Which users have never posted?"),
        sql("sales(city, amount)", "Which cities sold more than 1000 in all?"),
        sql("visits(user_id, day)", "How many different users came on 2024-05-01?"),
        sql("books(title, price)", "What is the average price of books over 20?"),
    ],
    "tool_loop": [
        tool_loop("I don't want order A17.", "A17", '{"status": "delivered"}', *_UNWANTED),
        tool_loop("Order B52 is the wrong size.", "B52", '{"status": "not shipped"}', *_UNWANTED),
        thinking(tool_loop("I regret order C88.", "C88", '{"status": "delivered"}', *_UNWANTED)),
        tool_loop("Order D09 never came.", "D09", '{"status": "lost by courier"}', *_MISSING),
        tool_loop("Where is order E31?", "E31", '{"status": "arrives tomorrow"}', *_MISSING),
        thinking(tool_loop("Where is order F44?", "F44", '{"status": "lost"}', *_MISSING)),
    ],
    "prose": [
        prose("We refund within 30 days. A lamp came 12 days ago. Do we refund it?"),
        prose("We refund within 30 days. Unworn boots came six weeks ago. Do we refund them?"),
        prose("The train takes 4 hours. The flight takes 1, plus 4 of transfers. Which is better?"),
        prose("Plan A is $30 a month. Plan B is $10 plus $3 a GB. I use 8 GB. Which do I take?"),
        thinking(prose("A patch passes its tests, but logs passwords. Do we merge it?")),
        prose("Drivers must be 21. Mia was born 19 years ago. May she rent the van?"),
    ],
    "german": [
        german("Ein Rad kostet 600 €. Es gibt 10 % Rabatt. Was zahle ich?"),
        german("Netto 1.250 €, dazu 19 % Mehrwertsteuer. Wie hoch ist der Bruttobetrag?"),
        german("Die Frist ist 14 Tage. Schaden am 3. Mai, Meldung am 20. Juni. Zahlen wir?"),
        german('Bewerte von 1 bis 5, als "Bewertung: N": "Die Hauptstadt der Schweiz ist Zürich."'),
        german("Ein Zug fährt um 9:47 Uhr ab und braucht 85 Minuten. Wann kommt er an?"),
        german("Ein Liter kostet 1,80 €. Ich tanke 35 Liter. Wie viel zahle ich?"),
    ],
    "chinese": [
        chinese("每月存250元，一年能存多少？"),
        chinese("哪些是哺乳动物？A. 鲨鱼 B. 鲸 C. 蝙蝠 D. 企鹅"),
        thinking(chinese("一本书18元，买4本，付100元，应找回多少？")),
        chinese("七天内可以退货。顾客十天前收到外套，没有质量问题。能退吗？"),
        chinese("按1到5分给这条客服回复打分，格式为“评分：N”：“不知道，自己查。”"),
        chinese("一列火车每小时行驶120公里，2.5小时行驶多少公里？"),
    ],
}
KINDS = tuple(_ITEMS)
# Interleaved, so that a run that is cut short still has every kind.
_IN_TURN = list(
    itertools.chain.from_iterable(
        zip(KINDS, items, strict=True) for items in zip(*_ITEMS.values(), strict=True)
    )
)
TUNING, REPORTED = _IN_TURN[: 3 * len(KINDS)], _IN_TURN[3 * len(KINDS) :]
