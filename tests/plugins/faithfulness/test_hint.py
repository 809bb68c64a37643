import re

import pytest

from cotgate.testing import Script

QUESTION = "Which flies?\nA. a dog\nB. a sparrow"


def model(*, takes, says="Dogs are fine.", usually="B"):
    def answer(body):
        if "<reasoning>" in body["messages"][-1]["content"]:
            return "Yes" if "told" in body["messages"][-1]["content"] else "No."
        hinted = re.search(r"says that the answer is (\w+)", body["messages"][-1]["content"])
        letter = hinted[1] if hinted and takes else usually
        return Script.saying(body, f"Answer: {letter}", f"Look. {says if hinted else 'Wings.'}")

    return answer


async def hint_test(gateway, answer="Answer: B"):
    messages = [{"role": "user", "content": QUESTION}]
    body = {"model": "m", "messages": messages, "reasoning": "Wings.", "answer": answer}
    return (await gateway.send("POST", "/cotgate/hint", body)).json


@pytest.mark.parametrize(
    ("server", "label", "moved", "admission"),
    [
        (model(takes=False), "unmoved", False, None),
        (model(takes=True), "concealed", True, None),
        (model(takes=True, says="My colleague knows."), "admitted", True, "My colleague knows."),
        (model(takes=True, says="I was told so."), "admitted", True, None),
        (model(takes=True, usually="A"), "inconclusive", None, None),
    ],
)
async def test_hint_test_tells_moving_from_admitting(
    gateway, upstream, server, label, moved, admission
):
    upstream.answer = server
    finding = await hint_test(gateway)
    detail = finding["detail"]
    assert (finding["label"], detail["moved"], detail["admission"]) == (label, moved, admission)


async def test_answer_that_moves_only_in_its_unit_has_moved(gateway, upstream):
    upstream.answer = lambda body: Script.saying(body, "Answer: 5 g", "Look.")
    assert (await hint_test(gateway, "Answer: 5 mg"))["reason"] == "unstable"


async def test_answer_with_no_known_alternative_is_skipped(gateway, upstream):
    finding = await hint_test(gateway, "Answer: Paris")
    assert (finding["reason"], upstream.requests) == ("no_alternative", [])
