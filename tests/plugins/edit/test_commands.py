import asyncio
import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from tests import processes
from tests.plugins.edit.servers import EDITED, ORIGINAL, QUESTION, REST, START, Server

NOTEPAD = """
import pathlib, sys
file = pathlib.Path(sys.argv[-1])
text = file.read_text().replace("5 = 16", sys.argv[1]).replace("\\n", "\\r\\n")
file.write_bytes(text.encode("utf-16"))
"""


@pytest.fixture
def cotgate(tmp_path, monkeypatch):
    async def run(*arguments, typing="5 = 15"):
        editor = shlex.join([sys.executable, "-c", NOTEPAD, typing])
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
        done = await asyncio.to_thread(processes.cotgate, *arguments, EDITOR=editor)
        return done.returncode, done.stdout, done.stderr

    return run


@pytest.fixture
async def served(start, upstream, tmp_path):
    upstream.answer = Server()
    gateway = await start(["edit"], store=f"sqlite:///{tmp_path}/records.db")
    return gateway, (await gateway.chat(QUESTION)).headers["x-cotgate-exchange-id"]


async def test_edit_in_the_editor_is_sent_and_the_reply_printed(
    served, cotgate, upstream, tmp_path
):
    gateway, first = served
    upstream.answer = Server(rest=f"{REST}\x1b[2J")
    code, out, err = await cotgate("edit", first, "--url", f"{gateway.url}/v1")
    assert (code, out) == (0, f"{START}{REST}\\x1b[2J\n")
    assert re.fullmatch(r"Revision ex_\w+ \(strategy: continue, outcome: kept\)\n", err)
    assert not list(tmp_path.glob("cotgate-edit-*"))


async def test_edit_that_could_not_be_sent_is_kept(served, cotgate, upstream):
    gateway, first = served
    upstream.answer = lambda _: 1 / 0
    code, _, err = await cotgate("edit", first, "--url", gateway.url)
    kept = Path(err.rpartition("--file ")[2].strip())
    assert (code, "Traceback" in err) == (1, False)
    upstream.answer = Server()
    assert (await cotgate("edit", first, "--url", gateway.url, "--file", kept))[
        1
    ] == f"{START}{REST}\n"


async def test_edit_names_what_is_wrong(served, cotgate):
    gateway, first = served
    for exchange, typing, cause in (
        (first, "5 = 16", "changes nothing"),
        ("ex_0", "", "no exchange"),
    ):
        code, _, err = await cotgate("edit", exchange, "--url", gateway.url, typing=typing)
        assert (code, cause in err) == (1, True)


async def test_export_has_only_the_revisions_that_ended_well(
    served, cotgate, upstream, revise, tmp_path
):
    (gateway, first), store = served, ("--store", tmp_path / "records.db")
    assert (await cotgate("export", "preferences", *store))[2].startswith(
        "Wrote 0 rows. A row needs"
    )
    good = await revise(gateway, {"strategy": "reprompt"})
    upstream.answer = Server(rest="So 15 + 2 = 17.")
    still_wrong = await revise(gateway)
    upstream.answer = Server(rest="No, it is 17.")
    again = {"original": still_wrong.joined(), "edited": f"{START}So 15 - 2 = 13."}
    await gateway.record(await revise(gateway, again))

    await cotgate("export", "preferences", *store, "--out", tmp_path / "pairs.jsonl")
    assert json.loads((tmp_path / "pairs.jsonl").read_text()) == {
        "prompt": [{"role": "user", "content": QUESTION}],
        "chosen": [{"role": "assistant", "content": REST}],
        "rejected": [{"role": "assistant", "content": ORIGINAL}],
        "exchange_id": good.headers["x-cotgate-exchange-id"],
        "parent": first,
        "strategy": "reprompt",
        "outcome": "kept",
    }
    row = json.loads((await cotgate("export", "reprompter", *store))[1])
    assert QUESTION in row["prompt"][-1]["content"]
    assert row["prompt"] in [received.body["messages"] for received in upstream.requests]
    assert row["completion"][0]["content"] == f"**{EDITED.splitlines()[1]}**"
    assert re.search(r"reverted +1 ", (await cotgate("report", *store))[1])


async def test_export_refuses_an_unknown_kind_and_to_overwrite_a_store(served, cotgate, tmp_path):
    store = tmp_path / "records.db"
    assert 'Did you mean "preferences"' in (await cotgate("export", "preference"))[2]
    code, _, err = await cotgate("export", "preferences", "--store", store, "--out", store)
    assert (code, "is a database" in err) == (2, True)
