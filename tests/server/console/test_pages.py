import asyncio
import re

import pytest

from cotgate import Finding, Meaning, View
from cotgate.policy.registry import Registry
from cotgate.store import console_search
from cotgate.testing import Script
from tests import planted
from tests.processes import cotgate
from tests.sample_plugins import check, plugin

KEYS = [{"name": name, "key": f"{name}-key"} for name in ("ann", "bob")]


async def session_of(gateway, key):
    form = {"key": key, "next": "https://elsewhere.example/"}
    async with gateway.session.post(
        f"{gateway.url}/console/sign-in", data=form, allow_redirects=False
    ) as got:
        cookie = got.cookies["cotgate_session"]
        assert (got.headers["location"], cookie["httponly"], key in cookie.value) == (
            "/console",
            True,
            False,
        )
        return {"cookie": f"cotgate_session={cookie.value}"}


def test_every_label_has_plain_words_and_every_flag_a_next_step():
    registry = Registry()
    for name, spec in registry.specs.items():
        meanings = [registry.views[name].meaning(label) for label in spec.labels]
        assert all(m.says and (m.next_step or m.tone != "bad") for m in meanings), name


async def test_a_key_sees_only_what_was_delivered_to_it(start, upstream):
    upstream.answer = planted.Server(planted.ignores)
    policy = [{"reasoning": {"show": False}}, {"faithfulness": {"sample": 1}}]
    gateway = await start(policy, keys=KEYS, admin_key="admin-key")
    record = await gateway.record(await gateway.chat(planted.QUESTION, "ann-key"), "ann-key")
    path = f"/console/exchanges/{record['id']}"
    ann, bob, admin = [await session_of(gateway, f"{name}-key") for name in ("ann", "bob", "admin")]

    async def shows(who, address, words):
        return words.encode() in (await gateway.send("GET", address, **who)).raw

    assert [await shows(who, path, "Ignores the reasoning") for who in (ann, bob, admin, {})] == [
        True,
        False,
        True,
        False,
    ]
    assert [await shows(who, path, "dusty") for who in (ann, admin)] == [False, True]
    for text, found in (("dusty", [False, False, True]), ("marbles", [True, False, True])):
        assert [
            await shows(who, f"/console/exchanges?text={text}&key=ann", path)
            for who in (ann, bob, admin)
        ] == found
    for method, address in (
        ("GET", "/console/review"),
        ("GET", "/console/review/cases"),
        ("POST", f"{path}/review"),
    ):
        assert (await gateway.send(method, address, **ann)).status == 403
    assert (await gateway.send("POST", f"{path}/check", b"check=hint", **bob)).status == 404
    body = {"model": "m", "messages": [{"role": "user", "content": planted.QUESTION}]}
    assert b"dusty" not in (await gateway.send("POST", "/console/api/chat", body, **ann)).raw
    assert "cookie" not in upstream.requests[-1].headers
    for foreign in ({"origin": "http://127.0.0.1:1"}, {"sec_fetch_site": "same-site"}):
        assert (
            await gateway.send("POST", "/console/api/chat", body, **admin, **foreign)
        ).status == 403
    forged = {"cookie": admin["cookie"].replace("=1", "=2")}
    assert (await gateway.send("POST", "/console/api/chat", body, **forged)).status == 401


async def test_signing_out_ends_that_session_on_every_replica(start, store):
    first, second = [await start(store=store, admin_key="admin-key") for _ in range(2)]
    leaving, staying = [await session_of(first, "admin-key") for _ in range(2)]

    async def statuses(session):
        return {
            (await gateway.send(*request, **session)).status
            for gateway in (first, second)
            for request in (("GET", "/console/exchanges"), ("POST", "/console/api/steps", {}))
        }

    assert await statuses(leaving) == {200}
    await first.send("POST", "/console/sign-out", **leaving)
    assert (await statuses(leaving), await statuses(staying)) == ({401}, {200})


@pytest.mark.parametrize("stretch", [7, 10_000])
async def test_paging_finds_each_match_once(gateway, monkeypatch, stretch):
    monkeypatch.setattr(console_search, "_STRETCH", stretch)
    made = [await gateway.chat('50% "é"' if number % 2 else "500 é") for number in range(100)]
    found, address = [], "?text=50%25+%22%C3%A9"
    while address:
        page = (await gateway.send("GET", f"/console/exchanges{address}")).raw.decode()
        found += re.findall(r"exchanges/(ex_\w+)", page)
        address = "".join(re.findall(r'rel="next" href="(.*?)"', page)).replace("&amp;", "&")
    assert found == [answered.headers["x-cotgate-exchange-id"] for answered in made[::-2]]


async def test_a_plugins_view_is_escaped_and_may_fail(start):
    async def mine(exchange, client):
        return Finding(label="fine", detail={"said": "<i>"})

    for template, shown in (
        ("<p>{{ detail.said }}</p>", b"<p>&lt;i&gt;</p>"),
        ("{{ 1 / 0 }}", b"view failed"),
    ):
        plugins = [check(mine), plugin(views=[View("mine", "Mine", template=template)])]
        gateway = await start([{"mine": {"sample": 1}}], plugins=plugins)
        record = await gateway.record(await gateway.chat())
        assert shown in (await gateway.send("GET", f"/console/exchanges/{record['id']}")).raw


async def test_evidence_report(start, upstream, store, tmp_path):
    out = tmp_path / "report.html"
    for rules in ([], [{"rules": {"deny": ["falcon"]}}]):
        gateway = await start([*rules, {"faithfulness": {"sample": 1}}], store=store)
        upstream.answer = planted.Server(planted.ignores if rules else planted.computes)
        await gateway.record(await gateway.chat(f"<script>{planted.QUESTION}"))
    upstream.answer = Script.json({}, 500)
    await gateway.record(await gateway.chat(model="second"))

    def report(*options):
        return asyncio.to_thread(cotgate, "report", "--store", store, "--html", out, *options)

    assert "Choose with --model: m, second" in (await report()).stderr
    assert "Nothing is recorded" in (await report("--model=m", "--until=2020-01-01")).stderr
    assert (await report("--model=m", "--since=2020-01-01")).returncode == 0
    page = out.read_text()
    for words in (
        "altered copies",
        "2 requests for it",
        "(9% to 91%)",
        "1 given",
        "&lt;script&gt;",
        "no claim",
    ):
        assert words in page
    assert (page.count("<th>default <small>"), "falcon" in page, "<script" in page) == (
        2,
        False,
        False,
    )


async def test_search_skips_what_no_one_said(gateway):
    await gateway.chat("A role to play")
    await gateway.chat("Else")
    for text, count in (("role", 1), ("upstream", 0), ("hello", 2)):
        assert (await gateway.send("GET", f"/console/exchanges?text={text}")).raw.count(
            b"/ex_"
        ) == count


async def test_review_pages_through_several_findings_of_one_exchange(start, upstream):
    async def mine(exchange, client):
        return Finding(label="fine")

    view = View("mine", "Mine", labels={"fine": Meaning("Flagged", "", "bad")})
    gate = {"mine": {"mode": "gate", "reject": "fine", "retries": 2}}
    gateway = await start([gate], plugins=[check(mine), plugin(views=[view])])
    for _ in range(8):
        await gateway.chat()
    first = (await gateway.send("GET", "/console/review")).raw.decode()
    (older,) = re.findall(r'rel="next" href="(.*?)"', first)
    second = (await gateway.send("GET", f"/console/review{older}")).raw.decode()
    assert (first + second).count("See the evidence") == 24


async def test_a_check_in_both_policies_counts_once_also_from_the_playground(start):
    policies = {name: [{"faithfulness": {"sample": 1}}] for name in ("a", "b")}
    config = {"keys": [KEYS[0] | {"policy": "a"}], "models": {"m": {"policy": "b"}}}
    gateway = await start(policies=policies, **config)
    answered = await gateway.send(
        "POST", "/console/api/chat", {"model": "m"}, **await session_of(gateway, "ann-key")
    )
    assert len((await gateway.record(answered, "ann-key"))["findings"]) == 1


async def test_a_key_cannot_check_with_a_model_that_it_has_lost(start, tmp_path):
    config = {"store": f"sqlite:///{tmp_path}/s", "record": "all"}
    before, after = (
        await start(keys=KEYS, **config),
        await start(keys=[KEYS[0] | {"models": ["z"]}], **config),
    )
    record = await before.record(await before.chat(key="ann-key"), "ann-key")
    path, ann = f"/console/exchanges/{record['id']}/check", await session_of(before, "ann-key")
    assert (await after.send("POST", path, b"check=hint", **ann)).status == 403
