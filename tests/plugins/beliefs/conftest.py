import pytest

from cotgate.testing import Script

UTILITIES = {"refund": {"billing": 10, "outage": -10}, "page": {"billing": -30, "outage": 10}}


def reply_with(billing=0.8, intent="refund", says="Hello."):
    lines = f"p(billing)={billing}\np(outage)={round(1 - billing, 4)}"
    action = (
        f"<selected_intent>{intent}</selected_intent>\n<selected_content>null</selected_content>"
    )
    return f"<posterior>\n{lines}\n</posterior>\n{action}\n<utterance>{says}</utterance>"


def beliefs_of(reply):
    return (reply.chunks[-1] if reply.chunks else reply.json)["cotgate"]["beliefs"]


def in_turn(*replies):
    queue = list(replies)
    return lambda body: Script.saying(body, queue.pop(0))


@pytest.fixture
def triage(start):
    async def start_one(*others, config=None, **settings):
        stage = {"beliefs": {"hypotheses": ["billing", "outage"], **settings}}
        return await start([stage, *others], **(config or {}))

    return start_one
