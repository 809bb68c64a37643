import pytest

from cotgate_plugins.demo.processes import HOST, claim_port, model_command, started


@pytest.fixture(scope="session")
def model(request):
    return request.config.getoption("--model")


@pytest.fixture(scope="session")
def server_url(request, model, tmp_path_factory):
    """The server given with --upstream, or else `transformers serve` with a small real model."""
    if given := request.config.getoption("--upstream"):
        yield given
        return
    port, log = claim_port(0), tmp_path_factory.mktemp("model") / "server.log"
    with started("transformers", model_command("transformers", model, port), log) as server:
        server.wait_until_ready(f"http://{HOST}:{port}/health")
        yield f"http://{HOST}:{port}/v1"
