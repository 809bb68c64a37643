"""A container's command as a local process, with its files in a folder and its port a free one."""

import asyncio
import base64
import contextlib
import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from cotgate.testing import RunningGateway
from cotgate_plugins.demo.processes import claim_port
from tests.processes import COTGATE, ROOT

DOCKERFILE = (ROOT / "Dockerfile").read_text()


def instruction(name):
    """The last one of that name in the Dockerfile."""
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)[-1]


@dataclass
class Container:
    """`folder` is its root, `mounts` are the paths that it has, and `hosts` stands for DNS."""

    folder: Path
    args: list[str]
    env: dict[str, str]
    files: dict[str, str]
    mounts: list[str]
    port: int | None
    hosts: dict[str, str]

    def __post_init__(self):
        self.local_port = claim_port(0)
        for mount in set(self.mounts) - set(self.files):
            self._path(mount).mkdir(parents=True, exist_ok=True)
        for name, text in self.files.items():
            self._path(name).parent.mkdir(parents=True, exist_ok=True)
            self._path(name).write_text(self.localised(text))

    def _path(self, path):
        return self.folder / path.lstrip("/")

    def localised(self, text):
        """A path that is not mounted is left as it is, and so is not found."""
        mounts = "|".join(map(re.escape, self.mounts))
        text = re.sub(rf"(?<![\w.])(?:{mounts})\b", lambda m: str(self._path(m[0])), text)
        for name, address in self.hosts.items():
            text = text.replace(name, address)
        return re.sub(rf"\b{self.port}\b", str(self.local_port), text)

    def start(self):
        assert json.loads(instruction("ENTRYPOINT"))[-1] == "cotgate"
        env = dict(pair.split("=") for pair in instruction("ENV").split()) | {"TMPDIR": "/tmp"}
        env = {name: self.localised(value) for name, value in (env | self.env).items()}
        env |= {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        command = [*COTGATE, *map(self.localised, self.args)]
        with self._path("log").open("w") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, env=env, stderr=log)
        return self.process

    @property
    def log(self):
        return self._path("log").read_text()

    def stray_files(self):
        """What it wrote outside its mounts, which a read-only root would refuse."""
        own = [self._path(path) for path in [*self.mounts, "log"]]
        found = (path for path in self.folder.rglob("*") if path.is_file())
        return [path for path in found if not any(map(path.is_relative_to, own))]

    @contextlib.asynccontextmanager
    async def serving(self):
        # The kubelet and a Service's clients call it by a name that is not loopback.
        async with aiohttp.ClientSession(headers={"Host": "pod.example"}) as session:
            client = RunningGateway(f"http://127.0.0.1:{self.local_port}", session, None)
            process = self.start()
            try:
                while not await _answers(client):
                    assert process.poll() is None, self.log
                    await asyncio.sleep(0.05)
                yield client
            finally:
                process.terminate()
                await asyncio.to_thread(process.wait)
        assert self.stray_files() == []


async def _answers(client):
    with contextlib.suppress(aiohttp.ClientError):
        return await client.send("GET", "/healthz")


def secrets_in(release):
    return {
        secret["metadata"]["name"]: {
            key: base64.b64decode(value).decode() for key, value in secret["data"].items()
        }
        for secret in release.of_kind("Secret")
    }


def from_pod(release, component, folder, secrets, hosts):
    """What the kubelet would make of a pod. `secrets` are those that were there before."""
    pod, secrets = release.pod(component)["spec"], secrets | secrets_in(release)
    (container,) = pod["containers"]
    env = {}
    for variable in container["env"]:
        source = variable.get("valueFrom", {}).get("secretKeyRef")
        env[variable["name"]] = (
            secrets[source["name"]][source["key"]] if source else variable["value"]
        )
    maps = {each["metadata"]["name"]: each["data"] for each in release.of_kind("ConfigMap")}
    volumes, files = {volume["name"]: volume for volume in pod["volumes"]}, {}
    for mount in container["volumeMounts"]:
        if source := volumes[mount["name"]].get("configMap"):
            data, path = maps[source["name"]], mount["mountPath"]
            whole = {f"{path}/{name}": text for name, text in data.items()}
            files |= {path: data[mount["subPath"]]} if "subPath" in mount else whole
    mounts = [mount["mountPath"] for mount in container["volumeMounts"]]
    port = next((port["containerPort"] for port in container.get("ports", ())), None)
    return Container(folder / component, container["args"], env, files, mounts, port, hosts)
