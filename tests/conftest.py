import contextlib
import gc
import os
import signal

import pytest
from hypothesis import settings

from benchmarks.services import Postgres, Redis
from cotgate.llm import outages, side_calls
from cotgate.runtime import reloading
from cotgate.store import database
from cotgate.testing import ScriptedUpstream, running_gateway
from cotgate.upstreams import failover
from tests.programs import marked_outside, program

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=200
)
settings.load_profile("seeded")

# The cores are shared, and torch's idle threads would spin on them.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# A shell's background job ignores Ctrl-C, and so would the commands that tests stop with it.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--upstream", help="run the real_model tests against this server")
    parser.addoption("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.addoption("--postgres", action="store_true", help="give every gateway such a store")
    parser.addoption("--quick", action="store_true", help="a third of the seeds in noisy tests")
    parser.addoption("--raw", action="store_true", help="the server completes raw text")
    parser.addoption("--thinks", action="store_true", help="the model is a thinking model")


class CompiledStatements(dict):
    """SQLAlchemy keeps them for each engine, and every test's gateway makes a new one."""

    def get(self, key):
        return super().get((key[0].name, *key[1:]))

    def __setitem__(self, key, compiled):
        super().__setitem__((key[0].name, *key[1:]), compiled)


def pytest_configure():
    database._ENGINE_OPTIONS["execution_options"] = {"compiled_cache": CompiledStatements()}
    # At Python's 700, the collector keeps walking all that the libraries have imported.
    gc.set_threshold(50_000)


@pytest.hookimpl(tryfirst=True)  # Before -m chooses.
def pytest_collection_modifyitems(config, items):
    for item in items:
        uses_one = "outside" in item.fixturenames or item.get_closest_marker("real_model")
        if uses_one or (config.getoption("--postgres") and "start" in item.fixturenames):
            item.add_marker(pytest.mark.outside)


def pytest_collection_finish():
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    marked_outside.set(item.get_closest_marker("outside") is not None)


@pytest.fixture
def seeds(request):
    """How many of its seeds a statistical test runs."""
    return lambda count: -(-count // 3) if request.config.getoption("--quick") else count


@pytest.fixture(scope="session")
def outside():
    """A fixture that asks for this gives the `outside` marker to every test that uses it."""


@pytest.fixture(autouse=True)
def short_intervals(monkeypatch):
    """What a gateway in this process waits between tries, and between looks at its keys."""
    monkeypatch.setattr(side_calls, "_RETRY_DELAYS", (0.002, 0.01))
    monkeypatch.setattr(outages, "_SHORTEST_WAIT", 0.01)
    monkeypatch.setattr(failover, "_FIRST_BACKOFF", 0.01)
    monkeypatch.setattr(reloading, "POLL_SECONDS", 0.1)


@pytest.fixture
async def upstream():
    async with ScriptedUpstream() as server:
        yield server


@pytest.fixture
async def start(upstream, request):
    """Starts gateways in front of `upstream`, and stops them after the test."""
    async with contextlib.AsyncExitStack() as stack:

        async def start_one(policy=(), **options):
            if request.config.getoption("--postgres") and "store" not in options:
                options["store"] = request.getfixturevalue("postgres").new_database()
            return await stack.enter_async_context(running_gateway(upstream.url, policy, **options))

        yield start_one


@pytest.fixture
async def gateway(start):
    return await start(record="all")


@pytest.fixture(scope="session")
def postgres(outside):
    program("initdb")
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """Of an empty database."""
    return postgres.new_database()


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.outside)])
def store(request, tmp_path):
    """The URL of an empty store of each kind."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{tmp_path}/records.db"


@pytest.fixture
def redis_server(outside):
    program("redis-server")
    with Redis() as server:
        yield server
