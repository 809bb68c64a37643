"""Large requests are recorded, freed, and worked on off the event loop."""

import asyncio
import gc
import itertools
import threading
import weakref
from collections import Counter
from types import SimpleNamespace

import pytest

from cotgate import CheckSpec, Finding, hookimpl, memory
from cotgate.store.writer import LARGE_BYTES, Writer
from cotgate.store.writing import Kind
from cotgate.testing import Script, chunk
from cotgate_plugins.rules.documents import Editor
from cotgate_plugins.rules.masking import Masker
from tests.clients import CLIENTS, request_in

FORMS = list(itertools.product(CLIENTS, (True, False)))
LONG = "Write to ann@example.com. " * 200
RULES = {"rules": {"redact": [r"\w+@example\.com"], "deny": ["forbidden"]}}


class Plugin:
    """A check that quotes the request, and notes the threads that read a decision."""

    def __init__(self):
        self.threads = set()

    @hookimpl
    def cotgate_checks(self):
        return [CheckSpec("quoting", lambda _: self.check, ("fine",), decide=self.decide)]

    async def check(self, exchange, client):
        await client.complete({"messages": [{"role": "user", "content": LONG}]})
        return Finding(label="fine", detail={"quoted": [LONG]})

    def decide(self, settings, exchange):
        self.threads.add(threading.current_thread())
        return "refund"


async def test_a_burst_larger_than_the_buffer_is_recorded_whole(start, store):
    gateway = await start(store=store, record="all", limits={"record_buffer": 3 * LARGE_BYTES})
    text = "x" * 2 * LARGE_BYTES
    requests = [request_in(protocol, text, stream=stream) for protocol, stream in FORMS * 2]
    for reply in await asyncio.gather(*(gateway.send("POST", *each) for each in requests)):
        assert text in str(await gateway.record(reply))
    assert gateway.gateway.counts["records_lost"] == 0


def test_large_records_hold_up_only_large_requests():
    writer = Writer(None, 4 * LARGE_BYTES, Counter())
    assert writer.add(Kind.MARK, {}, 5 * LARGE_BYTES)
    assert (writer.is_behind(2 * LARGE_BYTES), writer.is_behind(100)) == (True, False)
    assert all(writer.add(Kind.MARK, {}, LARGE_BYTES) for _ in range(4))
    assert writer.is_behind(100)


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


async def test_an_exchange_is_freed_without_the_collector(start, upstream, no_collector):
    ended = []
    models = {"plain": {}, "screened": {"policy": "screened"}, "spare": {"fallbacks": ["plain"]}}
    gateway = await start(policies={"default": [], "screened": [RULES]}, models=models)
    gateway.gateway.registry.observers.append(lambda exchange: ended.append(weakref.ref(exchange)))
    failures = [Script.json({"error": "Broken."}, 500), Script([chunk({"content": "A"})], cut=True)]
    for upstream.answer in ["Hello.", "It is forbidden.", *failures]:
        for model, (protocol, stream) in itertools.product(models, FORMS):
            await gateway.send("POST", *request_in(protocol, model=model, stream=stream))
    await gateway.send("GET", "/cotgate/exchanges")
    assert len(ended) == 4 * len(models) * len(FORMS)
    assert [exchange() for exchange in ended if exchange()] == []


def test_the_collector_runs_only_when_ended_exchanges_pile_up(monkeypatch):
    class Ended:
        pass

    kept, sweeper, collections = [], memory.Sweeper(), []
    monkeypatch.setattr(
        memory, "gc", SimpleNamespace(collect=lambda: collections.append(len(kept)))
    )
    for _ in range(10):
        sweeper.watch(Ended(), 2_000_000)
    assert collections == []
    for _ in range(4):
        kept.append(Ended())
        sweeper.watch(kept[-1], 2_000_000)
    assert collections == [4]


@pytest.mark.parametrize("mode", ["background", "gate"])
async def test_rules_and_targets_read_long_text_off_the_loop(start, upstream, monkeypatch, mode):
    plugin, threads = Plugin(), set()

    def note_threads_of(owner, name):
        read = getattr(owner, name)

        def noting(self, text):
            if len(text) > len(LONG) // 2:
                threads.add(threading.current_thread())
            return read(self, text)

        monkeypatch.setattr(owner, name, noting)

    note_threads_of(Editor, "text")
    note_threads_of(Masker, "feed")
    upstream.answer = LONG
    settings = {"mode": mode, "sample": 0, "targets": [{"decision": "refund", "prompt": "Write"}]}
    gateway = await start([RULES, {"quoting": settings}], plugins=[plugin])
    for protocol, stream in FORMS:
        reply = await gateway.send("POST", *request_in(protocol, LONG, stream=stream))
        record = await gateway.record(reply)
        assert [finding["label"] for finding in record["findings"]] == ["fine"]
        assert "ann@" not in str(record)
    assert threads and plugin.threads
    assert threading.current_thread() not in threads | plugin.threads


async def test_a_burst_of_events_lets_other_tasks_run(start, upstream, monkeypatch):
    fed, feed = [], Masker.feed

    def noting(self, text):
        fed.append(turn)
        return feed(self, text)

    monkeypatch.setattr(Masker, "feed", noting)
    burst = chunk({"content": "Hi. "}) * 300 + chunk({}, "stop")
    upstream.answer, turn = Script([burst]), 0
    gateway = await start([RULES])
    asking = asyncio.create_task(gateway.chat(stream=True))
    while not asking.done():
        await asyncio.sleep(0)
        turn += 1
    assert len(fed) >= 300
    assert max(Counter(fed).values()) <= 10
