"""State that is kept across turns belongs to one end user."""

import itertools

import pytest

from cotgate.testing import Script
from tests.clients import CLIENTS, request_in
from tests.plugins.beliefs.conftest import beliefs_of, reply_with
from tests.plugins.edit.servers import EDITED, ORIGINAL, QUESTION
from tests.providers import Says, speak
from tests.stores import everything_in

BELIEFS = {"beliefs": {"hypotheses": ["billing", "outage"]}}
ID = "x-cotgate-exchange-id"
NAMINGS = {
    "chat": lambda name: {"user": "shop", "safety_identifier": name},
    "responses": lambda name: {"safety_identifier": name},
    "messages": lambda name: {"metadata": {"user_id": name}},
}


def turns(*texts):
    roles = itertools.cycle(["user", "assistant"])
    return [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]


async def first_turn_of(gateway, reply):
    (finding,) = (await gateway.record(reply))["findings"]
    return finding["detail"]["trajectory"][0]["exchange_id"]


async def test_users_who_open_alike_have_a_trajectory_each(start, upstream):
    # The rule makes both names the same in the request.
    gateway = await start([{"rules": {"redact": [r"\w+@example\.com"]}}, BELIEFS])
    upstream.answer = reply_with()
    for (protocol, naming), stream in itertools.product(NAMINGS.items(), (True, False)):
        opening, field = (
            f"Hi {protocol} {stream}",
            "input" if protocol == "responses" else "messages",
        )
        users = [naming(f"{name}@example.com") | {"stream": stream} for name in ("ann", "bob")]
        firsts = [await gateway.send("POST", *request_in(protocol, opening, **u)) for u in users]
        for user, first in zip(users, firsts, strict=True):
            history = {field: turns(opening, "Hello.", "More.")}
            second = await gateway.send("POST", *request_in(protocol, **user | history))
            assert await first_turn_of(gateway, second) == first.headers[ID]


async def test_unnamed_users_get_their_own_turns_or_none(start, upstream):
    gateway, upstream.answer = await start([BELIEFS]), reply_with()
    systems = [[{"role": "system", "content": f"Serve {name}."}] for name in ("Ann", "Bob")]
    firsts = [await gateway.chat(messages=[*system, *turns("Hi")]) for system in systems]
    for system, first in zip(systems, firsts, strict=True):
        second = await gateway.chat(messages=[*system, *turns("Hi", "Hello.", "More.")])
        assert await first_turn_of(gateway, second) == first.headers[ID]
    either = await gateway.chat(messages=turns("Hi", "Hello.", "Go on."))
    assert len(beliefs_of(either)["trajectory"]) == 1


async def test_a_hidden_trace_goes_back_only_to_its_user(start, upstream):
    speak(upstream, Says([], ["Secret."], [("call_4f9Qk2LmZ8xW1pRt7Yb3", "find", ["{}"])]))
    gateway = await start([{"reasoning": {"show": False}}])
    for (protocol, naming), stream in itertools.product(NAMINGS.items(), (True, False)):
        name = f"{protocol} {stream}"
        client = CLIENTS[protocol](gateway, stream=stream, tools=True, **naming(name))
        heard = await client.say("Weather?")
        history = client.history[:]
        for user in ("another", name):
            client.fields, client.history = client.fields | naming(user), history[:]
            speak(upstream, Says())
            await client.answer(heard, "sunny")
            assert (b"Secret" in upstream.requests[-1].raw) == (user == name)
        speak(upstream, Says([], ["Secret."], [("call_4f9Qk2LmZ8xW1pRt7Yb3", "find", ["{}"])]))


async def test_a_reply_is_edited_only_for_its_user_and_deleted_with_its_revisions(
    start, upstream, tmp_path
):
    store = f"sqlite:///{tmp_path}/records.db"
    gateway = await start([{"edit": {"detect": True, "strategy": "reprompt"}}], store=store)
    upstream.answer = lambda body: Script.saying(body, ORIGINAL)
    first = await gateway.chat(QUESTION, user="eve")
    edits = [await gateway.chat(messages=turns(QUESTION, EDITED), user=u) for u in ("bob", "eve")]
    assert ["cotgate" in reply.json for reply in edits] == [False, True]
    by_id = {"cotgate": {"edit": {"exchange_id": first.headers[ID], "edited": EDITED}}}
    refused = await gateway.chat("Mine?", user="bob", **by_id)
    assert (refused.status, refused.json["error"]["code"]) == (403, "exchange_not_yours")
    assert (await gateway.chat(messages=[], **by_id)).status == 200
    for user, count in (("eve", 3), ("bob", 2)):
        deleted = await gateway.send("DELETE", f"/cotgate/exchanges?user={user}")
        assert deleted.json == {"deleted": count}
    assert QUESTION.encode() not in everything_in(store)


async def test_only_a_reader_of_all_records_edits_without_naming_the_user(start, upstream):
    keys = [{"name": "app", "key": "app"}]
    gateway = await start([{"edit": {"strategy": "reprompt"}}], keys=keys, admin_key="root")
    upstream.answer = lambda body: Script.saying(body, ORIGINAL)
    first = await gateway.chat(QUESTION, key="app", user="eve")
    by_id = {"cotgate": {"edit": {"exchange_id": first.headers[ID], "edited": EDITED}}}
    callers = [{"key": "app"}, {"key": "app", "user": "eve"}, {"key": "root"}]
    replies = [await gateway.chat(messages=[], **caller, **by_id) for caller in callers]
    assert [reply.status for reply in replies] == [403, 200, 200]


@pytest.mark.parametrize("way", ["detect", "original"])
async def test_an_unnamed_user_gets_nothing_of_anothers_edit(start, upstream, way):
    gateway = await start([{"edit": {"detect": True, "strategy": "reprompt", "reprompter": False}}])
    upstream.answer = shared = "So 15 - 2 = 13 are good, by my count."
    await gateway.chat(QUESTION)
    anothers = {"original": ORIGINAL, "edited": ORIGINAL.replace("see.", "ask Ann Roe.")}
    await gateway.chat(QUESTION, cotgate={"edit": anothers})
    assert b"Ann Roe" in upstream.requests[-1].raw
    edited = "So 15 - 3 = 12 are good."
    if way == "detect":
        mine = {"messages": turns(QUESTION, edited), "cotgate": {}}
    else:
        edit = {"original": shared, "edited": edited}
        mine = {"messages": turns(QUESTION), "cotgate": {"edit": edit}}
    shown = await gateway.send("POST", "/cotgate/edit/preview", {"model": "m", **mine})
    reply = await gateway.chat(**mine)
    assert shown.json["diff"] and reply.json["cotgate"]["edit"]
    assert b"Ann Roe" not in shown.raw + upstream.requests[-1].raw
    assert (b"by my count" in shown.raw) == (way == "original")


@pytest.mark.parametrize("differs", ["nothing", "turn", "tools"])
async def test_an_unnamed_user_gets_no_trace_of_a_request_unlike_theirs(start, upstream, differs):
    gateway = await start([{"reasoning": {"show": False}}])

    def asked(turn="Hello, Ann.", tools="Finds Ann's files."):
        tool = {"type": "function", "function": {"name": "find", "description": tools}}
        return {"messages": turns("Hi", turn, "Look."), "tools": [tool]}

    speak(upstream, Says([], ["Secret."], [("call_0", "find", ["{}"])]))
    call = (await gateway.chat(**asked())).json["choices"][0]["message"]
    speak(upstream, Says())
    mine = asked() if differs == "nothing" else asked(**{differs: "Bob"})
    mine["messages"] += [call, {"role": "tool", "tool_call_id": "call_0", "content": "None."}]
    await gateway.chat(**mine)
    assert (b"Secret" in upstream.requests[-1].raw) == (differs == "nothing")
