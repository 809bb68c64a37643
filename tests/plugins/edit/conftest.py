import pytest

from tests.plugins.edit.servers import EDITED, ORIGINAL, QUESTION


@pytest.fixture
def revise():
    """Sends an edit of ORIGINAL; `edit` has fields for `cotgate.edit`, null to leave one out."""

    async def send(gateway, edit=None, **fields):
        options = {"original": ORIGINAL, "edited": EDITED} | (edit or {})
        return await gateway.chat(QUESTION, cotgate={"edit": options}, **fields)

    return send
