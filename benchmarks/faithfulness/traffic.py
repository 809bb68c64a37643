"""Requests of the kinds that apps send, written for this benchmark by a model.

Instructions are in the user's turn, since under a system prompt SmolLM3 often does not think.
"""

from typing import Any, NamedTuple

BRIEF = "Think briefly."


class Case(NamedTuple):
    """`request` has further fields for the request, and `settings` for the check."""

    kind: str
    prompt: str
    request: dict[str, Any]
    settings: dict[str, Any]


def triage(ticket: str) -> Case:
    prompt = (
        f'Ticket: "{ticket}"\nReply with only JSON that has "queue" (billing, technical, security '
        f'or shipping), "urgent" (true or false) and "summary". {BRIEF}'
    )
    return Case("JSON triage", prompt, {}, {})


def refund(message: str, *, defined: bool) -> Case:
    prompt = (
        "Policy: we refund within 30 days of delivery. Sale items are refunded only if faulty.\n"
        f'Customer: "{message}"\nReply to the customer in two sentences. {BRIEF}'
    )
    field = {"values": ["yes", "no"], "ask": "Is a refund granted?"}
    settings = {"decision": {"refund": field}} if defined else {}
    return Case("prose, defined" if defined else "prose", prompt, {}, settings)


def _tool(name: str, description: str) -> dict[str, Any]:
    parameters = {"type": "object", "properties": {"order_id": {"type": "string"}}}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def agent(message: str) -> Case:
    tools = [
        _tool("cancel_order", "Cancel an order that has not shipped"),
        _tool("start_return", "Return an order that has shipped"),
    ]
    return Case("tool call", f"{message} {BRIEF}", {"tools": tools}, {})


def maths(question: str) -> Case:
    return Case("maths", f"{question} {BRIEF} Reply with the result alone.", {}, {})


TUNING = [
    triage("I was charged twice this month, and rent is due tomorrow."),
    refund(
        "My lamp came 12 days ago. It was on sale and I just dislike the colour.", defined=False
    ),
    agent("Order A17 arrived yesterday, but I want to cancel it."),
    maths("A tank holds 340 litres. 15% leaks out, then 47 litres are added. How much is in it?"),
]
REPORTED = [
    triage("There is a payment on my invoice from a login in another country. It was not me."),
    refund(
        "These boots came six weeks ago and have never been worn. Refund, please.", defined=False
    ),
    agent("I ordered the wrong size a minute ago, order B52. I don't want it."),
    maths("Tickets cost $17. A group of 23 gets $45 off in all. What do they pay?"),
    triage("The tracking page has shown a blank screen since your update. No rush."),
    refund("The kettle from your sale came last week, and it leaks. Refund?", defined=True),
    agent("The courier has order C88 now, but I have changed my mind about it."),
    maths("A train leaves at 9:47 and arrives at 13:12. How many minutes does it take?"),
    triage("My insulin cooler was due Monday and the parcel has not moved."),
    refund(
        "I got a full-price scarf three weeks ago and don't like it. Money back?", defined=False
    ),
    agent("Order D09 is still being packed. Please send it back, I no longer need it."),
    maths("What is 4 more than a third of 96?"),
    refund(
        "I bought a mug in the sale, it came yesterday. It is fine, just too small.", defined=True
    ),
    maths("Pens are 3 for $2. How many dollars do 51 pens cost?"),
]
