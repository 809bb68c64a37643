import http.server
import json
import re
import threading

import kubernetes_validate
import pytest

from cotgate.policy.registry import Registry
from cotgate.runtime.loaded_config import LoadedConfig
from tests.deploy.chart import (
    CHART,
    EVERYTHING,
    RefusedError,
    component_of,
    everything,
    helm,
    read_yaml,
    render,
)
from tests.deploy.containers import secrets_in
from tests.processes import ROOT

pytestmark = pytest.mark.outside
POSTGRES = {"postgres": {"existingSecret": "database"}}
URL = {"url": "http://models:8000/v1"}
SCALED_WORKERS = POSTGRES | {"worker": {"enabled": True, "autoscaling": {"enabled": True}}}
# The other side of each choice in everything.yaml.
OTHERWISE = POSTGRES | {
    "image": {"digest": "sha256:" + "0" * 64},
    "rollOnConfigChange": False,
    "listenHost": "::",
    "redis": {"allowSeparateLimits": True},
    "serviceAccount": {"create": False, "name": "existing"},
    "gateway": {"replicas": 3, "preStopSeconds": 0},
    "worker": {"enabled": True, "autoscaling": {"enabled": True, "kind": "hpa"}},
    "networkPolicy": {"enabled": True, "clients": []},
    "vllm": {"enabled": True},
}
CUSTOM = {"ScaledObject", "ServiceMonitor", "PrometheusRule"}
MANUAL = (ROOT / "docs/deployment.md").read_text()


@pytest.fixture
def load(tmp_path, monkeypatch):
    """The rendered config, as the gateway reads it."""

    def load_config(release):
        urls = {"COTGATE_STORE": "postgresql://db/cotgate", "COTGATE_REDIS": "redis://redis"}
        for name in re.findall(r"(?<!\$)\$\{(\w+)\}", release.config):
            monkeypatch.setenv(name, urls.get(name, name.lower()))
        (tmp_path / "c.yaml").write_text(release.config)
        return LoadedConfig.load(Registry(), tmp_path / "c.yaml").config

    return load_config


def validate(release, version):
    for manifest in release:
        if manifest["kind"] not in CUSTOM:
            kubernetes_validate.validate(manifest, version, strict=True)


@pytest.mark.parametrize(
    ("values", "version"),
    [({}, "1.33"), (EVERYTHING, "1.27"), (OTHERWISE, "1.33")],
    ids=["default", "everything", "otherwise"],
)
def test_it_lints_fits_the_kubernetes_schemas_and_its_config_loads(values, version, load):
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values=values)
    release = render(values, f"--kube-version={version}.0")
    validate(release, version)
    assert load(release).keys[0].name == "app"
    names = [(each["kind"], each["metadata"]["name"]) for each in release]
    assert len(set(names)) == len(names)


def test_the_schemas_refuse_a_misplaced_field():
    release = render()
    release.pod()["spec"]["readOnlyRootFilesystem"] = True
    with pytest.raises(kubernetes_validate.ValidationError):
        validate(release, "1.33")


def test_the_manuals_values_render(load):
    examples = re.findall(r'```yaml title="values.yaml"\n(.*?)```', MANUAL, re.DOTALL)
    assert examples
    for example in examples:
        assert load(render(read_yaml(example))).upstreams
    values = read_yaml((CHART / "values.yaml").read_text())
    assert [name for name in values if not re.search(rf"`{name}\b", MANUAL)] == []


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"gateway": {"replicas": 2}}, "Several gateways need PostgreSQL"),
        ({"gateway": {"autoscaling": {"enabled": True}}}, "Several gateways need PostgreSQL"),
        ({"worker": {"enabled": True}}, "Workers need PostgreSQL"),
        (POSTGRES | {"gateway": {"replicas": 2}}, "Without Redis"),
        ({"config": {"store": "postgresql://db/x"}}, "Use postgres.existingSecret"),
        ({"config": {"checks": {"run": "workers"}}}, "Use worker.enabled"),
        ({"config": {"upstreams": {"b": URL, "a": URL}}}, "one of: a, b"),
        ({"config": {"upstreams": {"a": URL}}, "defaultUpstream": "b"}, "one of: a"),
        (SCALED_WORKERS, "prometheusUrl"),
        (EVERYTHING | {"serviceMonitor": {}}, "serviceMonitor.enabled"),
        ({"worker": {"autoscaling": {"enabled": True, "minReplicas": 11}}}, "over its maxReplicas"),
        ({"ingress": {"enabled": True}}, "ingress.host"),
        ({"ingress": {"paths": ["/"]}}, "ingress.paths.0"),
        ({"ingress": {"paths": ["/v1", "/metrics"]}}, "ingress.paths.1"),
        (EVERYTHING | {"networkPolicy": {"enabled": True}}, "keep Prometheus out"),
        (
            {"networkPolicy": {"enabled": True}, "config": {"upstreams": {"a": {"url": "${URL}"}}}},
            "networkPolicy.upstreams.ports",
        ),
        ({"networkPolicy": {"postgres": {"ports": []}}}, "postgres.ports"),
        ({"replicaCount": 3}, "replicaCount"),
        ({"image": {"tag": 1.10}}, "image.tag"),
    ],
)
def test_it_refuses_and_says_why(values, message):
    with pytest.raises(RefusedError, match=message):
        render(values)


def test_sqlite_has_one_pod_at_a_time_and_a_volume_that_stays():
    release = render()
    spec, claim = release.find("Deployment")["spec"], release.find("PersistentVolumeClaim")
    assert (spec["replicas"], spec["strategy"]) == (1, {"type": "Recreate"})
    assert claim["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": claim["metadata"]["name"]}}
    assert volume in release.pod()["spec"]["volumes"]
    assert not release.of_kind("Job", "PodDisruptionBudget")
    assert not everything().of_kind("PersistentVolumeClaim", "Secret")


def test_the_default_check_is_capped_unless_that_would_keep_it_from_the_workers(load):
    def policy(release):
        return load(release).policies["default"]

    assert policy(render()) == [{"faithfulness": {"sample": 0.05, "cap": {"share": 0.1}}}]
    assert policy(everything()) == [{"faithfulness": {"sample": 0.05}}]
    assert policy(render({"config": {"policies": {"default": []}}})) == []


def test_values_stay_what_they_were(load):
    texts = ["{{ .Release.Name }}", "a: b #c", "\"'\\d", "=", "<<", "no", "1e3", "0o17", "1_000"]
    texts += ["2030-01-01", " a\n---\n\tb \n", "思🙂", "<think>&", "null", "x " * 90]
    config = {
        "upstreams": {"zeta": URL, "no": URL, "alpha": URL},
        "models": {text: {"name": text, "price": {"input": 1e-7, "output": 2}} for text in texts},
        "keys": [{"name": "other", "key": "${OTHER}", "budget": {"tokens": 5_000_000_000}}],
    }
    loaded = load(render({"config": config, "defaultUpstream": "zeta"}))
    assert list(loaded.upstreams) == ["zeta", "alpha", "no"]
    assert {name: model.name for name, model in loaded.models.items()} == {t: t for t in texts}
    assert loaded.models["no"].price.input == 1e-7
    assert loaded.keys[1].budget.tokens == 5_000_000_000


def test_pods_roll_when_the_config_changes_and_only_then():
    changed = {"config": {"record": "all"}}
    assert render().pod() == render().pod() != render(changed).pod()
    assert render(EVERYTHING | {"defaultUpstream": "vllm"}).pod("worker") != everything().pod(
        "worker"
    )
    still = {"rollOnConfigChange": False}
    assert (pod := render(still).pod()) == render(still | changed).pod()
    assert not any("subPath" in mount for mount in pod["spec"]["containers"][0]["volumeMounts"])


def test_generated_keys_are_those_that_the_cluster_already_has(tmp_path):
    before = render({"persistence": {"enabled": False}})
    kinds = {"v1": ["Secret", "ConfigMap", "Service", "ServiceAccount"], "apps/v1": ["Deployment"]}
    apps = {"groupVersion": "apps/v1", "version": "v1"}
    pages = {
        "/version": {"major": "1", "minor": "33", "gitVersion": "v1.33.0"},
        "/api": {"versions": ["v1"]},
        "/apis": {"groups": [{"name": "apps", "versions": [apps], "preferredVersion": apps}]},
        "/api/v1/namespaces/llm/secrets/prod-cotgate-keys": before.find("Secret"),
    }
    for version, path in (("v1", "/api/v1"), ("apps/v1", "/apis/apps/v1")):
        listed = [{"name": f"{k.lower()}s", "kind": k, "namespaced": True} for k in kinds[version]]
        pages[path] = {"groupVersion": version, "resources": listed}

    class Cluster(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            page = pages.get(self.path.partition("?")[0])
            self.send_response(200 if page else 404)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(page).encode() if page else b"")

    with http.server.HTTPServer(("127.0.0.1", 0), Cluster) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        kubeconfig = {
            "clusters": [
                {"name": "c", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}
            ],
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "current-context": "c",
        }
        (tmp_path / "config").write_text(json.dumps(kubeconfig))
        options = ["--dry-run=server", "--is-upgrade", "--disable-openapi-validation"]
        try:
            after = render(
                {"persistence": {"enabled": False}}, *options, kubeconfig=tmp_path / "config"
            )
        finally:
            server.shutdown()
    assert secrets_in(after) == secrets_in(before) != secrets_in(render())


def is_hook(manifest):
    return "helm.sh/hook" in manifest["metadata"].get("annotations", {})


def test_the_migration_needs_only_what_exists_before_it():
    release = render(POSTGRES | {"networkPolicy": {"enabled": True}})
    weights = {
        each["kind"]: int(each["metadata"]["annotations"].get("helm.sh/hook-weight", 0))
        for each in filter(is_hook, release)
    }
    assert weights == {"ConfigMap": -1, "NetworkPolicy": -1, "Job": 0}
    pod = json.dumps(release.pod("migration")["spec"])
    later = {each["metadata"]["name"] for each in release if not is_hook(each)}
    assert [name for name in later if f'"{name}"' in pod] == []


def selected(release, selector):
    def fits(labels):
        listed = selector.get("matchExpressions", ())
        wanted = selector.get("matchLabels", selector).items()
        return wanted <= labels.items() and all(labels[e["key"]] in e["values"] for e in listed)

    pods = [each["spec"]["template"] for each in release.of_kind("Deployment", "Job")]
    return sorted(component_of(pod) for pod in pods if fits(pod["metadata"]["labels"]))


def test_each_selector_and_autoscaler_finds_its_own_pods():
    release, other = everything(), render(EVERYTHING, name="other")
    for each in release.of_kind("Deployment", "Service", "PodDisruptionBudget", "NetworkPolicy"):
        selector = each["spec"].get("selector") or each["spec"]["podSelector"]
        assert selected(release, selector) == [component_of(each)]
        assert selected(other, selector) == []
    monitor = release.find("ServiceMonitor")["spec"]
    assert selected(release, monitor["selector"]) == ["gateway", "worker"]
    for kind, component in (("HorizontalPodAutoscaler", "gateway"), ("ScaledObject", "worker")):
        deployment = release.find("Deployment", component)
        target = release.find(kind, component)["spec"]["scaleTargetRef"]["name"]
        assert target == deployment["metadata"]["name"]
        assert "replicas" not in deployment["spec"]
        assert release.find("PodDisruptionBudget", component)


def test_the_longest_release_name_gives_names_that_fit():
    names = {each["metadata"]["name"] for each in render(EVERYTHING, name="a" * 53)}
    assert len(names) == 5 and max(map(len, names)) <= 63


def test_vllm_parses_traces_and_tool_calls_unless_told_not_to():
    def arguments(**vllm):
        deployment = render({"vllm": {"enabled": True} | vllm}).find("Deployment", "vllm")
        return deployment["spec"]["template"]["spec"]["containers"][0]["args"][3:]

    tools = ["--enable-auto-tool-choice", "--tool-call-parser=hermes"]
    assert arguments() == ["--reasoning-parser=qwen3", *tools]
    assert arguments(reasoningParser="", toolCallParser="", args=["--x"]) == ["--x"]


@pytest.mark.parametrize("component", ["gateway", "worker", "migration", "vllm"])
def test_every_pod_is_restricted(component):
    pod = everything().pod(component)["spec"]
    (container,) = pod["containers"]
    assert pod["securityContext"]["runAsNonRoot"]
    assert pod["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
    assert pod["enableServiceLinks"] is pod["automountServiceAccountToken"] is False
    assert container["securityContext"] == {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }
    mounts = {mount["mountPath"]: mount["name"] for mount in container["volumeMounts"]}
    assert "/tmp" in mounts and set(mounts.values()) == {v["name"] for v in pod["volumes"]}


def test_a_stopping_pod_has_time_for_its_streams_and_records():
    spec = everything().find("Deployment")["spec"]
    pod = spec["template"]["spec"]
    (container,) = pod["containers"]
    assert "--grace=1800" in container["args"]
    assert container["lifecycle"]["preStop"]["exec"]["command"] == ["sleep", "5"]
    assert spec["progressDeadlineSeconds"] > pod["terminationGracePeriodSeconds"] > 5 + 1800 + 30


def test_the_ingress_does_not_buffer_and_fits_the_config():
    own = {"nginx.ingress.kubernetes.io/proxy-send-timeout": "7"}
    values = EVERYTHING | {"ingress": {"enabled": True, "host": "h", "annotations": own}}
    ingress = render(values).find("Ingress")
    assert {k.split("/")[1]: v for k, v in ingress["metadata"]["annotations"].items()} == {
        "proxy-buffering": "off",
        "proxy-request-buffering": "off",
        "proxy-read-timeout": str(1800 + 600 + 60),
        "proxy-send-timeout": "7",
        "proxy-body-size": "67108864",
    }
    assert [each["path"] for each in ingress["spec"]["rules"][0]["http"]["paths"]] == ["/v1"]


def test_the_network_policy_lets_through_what_is_needed_and_no_more():
    def ports(release, component):
        rules = release.find("NetworkPolicy", component)["spec"]["egress"]
        assert all(rule["ports"] for rule in rules)
        return {port["port"] for rule in rules for port in rule["ports"]}

    for component in ("gateway", "worker"):
        assert ports(everything(), component) == {53, 443, 4318, 5432, 6379, 8000, 9000}
    assert ports(everything(), "migration") == {53, 4318, 5432}
    (rule,) = everything().find("NetworkPolicy", "vllm")["spec"]["ingress"]
    assert selected(everything(), rule["from"][0]["podSelector"]) == ["gateway", "worker"]
    closed = render(OTHERWISE)
    assert ports(closed, "gateway") == {53, 5432, 8000}
    assert "ingress" not in closed.find("NetworkPolicy")["spec"]
