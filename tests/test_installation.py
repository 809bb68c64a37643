"""Installing outside the checkout: cotgate itself, and the manual's plugin."""

import os
import re
import shutil
import subprocess
import sys

import aiohttp
import pytest

from cotgate.testing import RunningGateway
from scripts.environment import uv_command
from tests.processes import ROOT, serving

pytestmark = [pytest.mark.outside, pytest.mark.timeout(600)]


def uv(*arguments):
    subprocess.run(uv_command(sys.executable, *arguments), check=True)


def test_manuals_plugin_installs_by_entry_point_and_passes_its_test(tmp_path):
    manual, project = (ROOT / "docs/plugins.md").read_text(), tmp_path / "project"
    project.mkdir()
    for name, text in re.findall(r'```\w+ title="(.+?)"\n(.*?)```', manual, re.DOTALL):
        (project / name).write_text(text)
    shutil.move(project / "test_quiet.py", tmp_path)
    uv("pip", "install", "--target", tmp_path / "site", project)
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "test_quiet.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
        check=False,
    )
    assert "1 passed" in result.stdout, result.stdout


async def test_built_wheel_serves_with_only_its_own_dependencies(tmp_path, upstream):
    uv("build", "--wheel", "--out-dir", tmp_path, ROOT)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    locked = ["--constraint", ROOT / "requirements.lock"]
    uv("pip", "install", "--python", tmp_path / "env", *locked, wheel)
    command = [tmp_path / "env/bin/cotgate"]
    with serving("--upstream", upstream.url, cwd=tmp_path, command=command) as process:
        async with aiohttp.ClientSession() as session:
            gateway = RunningGateway(process.url, session, None)
            record = await gateway.record(await gateway.chat())
            for path in (f"/console/exchanges/{record['id']}", "/console/static/playground.js"):
                assert (await gateway.send("GET", path)).status == 200
    assert record["status"] == 200
    assert "faithfulness on 5%" in process.log.read_text()
