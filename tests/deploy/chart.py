"""The chart, as the real helm renders it."""

import functools
import json
import os
import subprocess
from pathlib import Path

from ruamel.yaml import YAML

from tests.processes import ROOT
from tests.programs import program

CHART = ROOT / "helm/cotgate"


def read_yaml(text):
    return YAML(typ="safe", pure=True).load(text)


EVERYTHING = read_yaml(Path(__file__).with_name("everything.yaml").read_text())


class RefusedError(Exception):
    pass


def helm(*arguments, values=None, kubeconfig=os.devnull):
    """It never sees the kubeconfig of whoever runs the tests."""
    done = subprocess.run(
        [program("helm"), *map(str, arguments), "--values=-"],
        input=json.dumps(values or {}, ensure_ascii=False).encode(),
        env={"KUBECONFIG": str(kubeconfig), "HOME": str(Path(kubeconfig).parent)},
        capture_output=True,
        timeout=60,
        check=False,
    )
    if done.returncode:
        raise RefusedError((done.stdout + done.stderr).decode())
    return done.stdout.decode()


class Release(list):
    def find(self, kind, component="gateway"):
        (found,) = (each for each in self.of_kind(kind) if component_of(each) == component)
        return found

    def of_kind(self, *kinds):
        return [each for each in self if each["kind"] in kinds]

    def pod(self, component="gateway"):
        kind = "Job" if component == "migration" else "Deployment"
        return self.find(kind, component)["spec"]["template"]

    @property
    def config(self):
        return self.find("ConfigMap")["data"]["cotgate.yaml"]


def component_of(manifest):
    return manifest["metadata"]["labels"]["app.kubernetes.io/component"]


def render(values=None, *options, name="prod", **more):
    text = helm("template", name, CHART, "--namespace=llm", *options, values=values, **more)
    reader = YAML(typ="safe", pure=True)
    reader.version = (1, 1)  # As Kubernetes reads it, where a bare `off` is false.
    return Release(filter(None, (reader.load(part) for part in f"\n{text}".split("\n---\n"))))


@functools.cache
def everything():
    return render(EVERYTHING)
