"""The chart's alerts, dashboard and scaling query."""

import json
import subprocess

import pytest

from tests.deploy.chart import CHART, everything, read_yaml
from tests.processes import ROOT
from tests.programs import program

FOLDER = ROOT / "observability"
OURS = 'namespace="llm", service="prod-cotgate"'
OTHERS = ['namespace="test", service="prod-cotgate"', 'namespace="llm", service="prod-cotgate-2"']


@pytest.mark.parametrize("name", ["rules.yaml", "dashboard.json"])
def test_the_chart_holds_a_copy(name):
    """A packaged chart can't reach outside its folder."""
    same = (CHART / "files" / name).read_bytes() == (FOLDER / name).read_bytes()
    assert same, f"cp observability/{name} helm/cotgate/files/"


@pytest.mark.outside
def test_the_dashboard_arrives_unchanged():
    data = everything().find("ConfigMap", "dashboard")["data"]
    assert data == {"cotgate.json": (FOLDER / "dashboard.json").read_text()}


def promtool(folder, tests):
    (folder / "rules.yaml").write_text(json.dumps(everything().find("PrometheusRule")["spec"]))
    (folder / "test.yaml").write_text(json.dumps({"rule_files": ["rules.yaml"], "tests": tests}))
    subprocess.run([program("promtool"), "test", "rules", "test.yaml"], cwd=folder, check=True)


def labelled(test, labels):
    series = test["input_series"]
    return [each | {"series": each["series"].replace("{", f"{{{labels}, ")} for each in series]


@pytest.mark.outside
def test_the_rules_pass_their_cases_and_ignore_other_releases(tmp_path):
    tests = []
    for test in read_yaml((FOLDER / "rules.test.yaml").read_text())["tests"]:
        cases = test["alert_rule_test"]
        for alert in (alert for case in cases for alert in case.get("exp_alerts", ())):
            alert["exp_labels"] |= {"namespace": "llm", "release": "prod"}
        foreign = [series for labels in OTHERS for series in labelled(test, labels)]
        silent = [case | {"exp_alerts": []} for case in cases]
        tests.append(test | {"input_series": labelled(test, OURS)})
        tests.append(test | {"input_series": foreign, "alert_rule_test": silent})
    promtool(tmp_path, tests)


@pytest.mark.outside
def test_workers_scale_by_their_own_queue_counted_once(tmp_path):
    (trigger,) = everything().find("ScaledObject", "worker")["spec"]["triggers"]
    depths = {OURS: 40, OURS.replace("cotgate", "cotgate-worker"): 40} | dict.fromkeys(OTHERS, 900)
    series = [
        {"series": f"cotgate_checks_waiting{{{labels}}}", "values": str(depth)}
        for labels, depth in depths.items()
    ]
    case = {"expr": trigger["metadata"]["query"], "exp_samples": [{"labels": "{}", "value": 40}]}
    promtool(tmp_path, [{"interval": "1m", "input_series": series, "promql_expr_test": [case]}])
