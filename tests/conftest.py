import contextlib
import signal

import pytest
from hypothesis import settings

from benchmarks.services import Postgres, Redis
from cotgate.testing import ScriptedUpstream, running_gateway
from tests.programs import program

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=200
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the commands that tests stop with it.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--upstream", help="run the real_model tests against this server")
    parser.addoption("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.addoption("--postgres", action="store_true", help="give every gateway such a store")
    parser.addoption("--thinks", action="store_true", help="the model is a thinking model")


def pytest_collection_modifyitems(items):
    """Installing takes minutes, and at the end of a run no other test would share them."""
    items.sort(key=lambda item: item.path.name != "test_installation.py")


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
def postgres():
    program("initdb")
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """Of an empty database."""
    return postgres.new_database()


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    """The URL of an empty store of each kind."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{tmp_path}/records.db"


@pytest.fixture
def redis_server():
    program("redis-server")
    with Redis() as server:
        yield server
