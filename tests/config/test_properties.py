"""Whatever a config file holds, it loads or gives a ConfigError."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.fuzz import seeds, targets
from cotgate.config.source import Source
from cotgate.errors import ConfigError
from cotgate.policy.registry import Registry
from cotgate.runtime.loaded_config import LoadedConfig

WORDS = st.lists(st.sampled_from([*seeds.words("config"), b"\n  "]), min_size=1, max_size=3)


@given(st.sampled_from(seeds.seeds("config")), WORDS, st.integers(2, 400))
def test_any_text_loads_or_is_refused(config, words, place):
    targets.config(config[:place] + b"".join(words) + config[place:])


@given(st.binary(min_size=5, max_size=13))
def test_any_value_of_any_setting_loads_or_is_refused(choices):
    targets.config_values(choices)


@pytest.mark.parametrize(
    "text",
    ["a: !!set secret", "a: !!bool secret", "a: {[[b, secret]]}", "? a: {b: secret}\n: 1"],
)
def test_yaml_that_trips_its_parser_is_an_error_that_quotes_no_value(text, tmp_path):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(ConfigError, match="not valid YAML") as raised:
        Source.read(tmp_path / "c.yaml")
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("upstreams: {a: {url: !!binary aGk=}}", "2: no setting takes !!binary"),
        (
            "policies: {a: [faithfulness: {targets: [pattern: 'a{9999999999}']}]}\n"
            "upstreams: {a: {url: 'http://a'}}",
            "2: .*faithfulness.*number is too large",
        ),
    ],
)
def test_a_value_that_trips_its_validator_is_an_error_with_a_line(text, message, tmp_path):
    (tmp_path / "c.yaml").write_text(f"version: 1\n{text}")
    with pytest.raises(ConfigError, match=message):
        LoadedConfig.load(Registry(), tmp_path / "c.yaml")


def test_text_under_an_anchor_is_expanded_once(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "a${KEY}")
    (tmp_path / "c.yaml").write_text("a: &a {b: '$${KEY}', c: '${KEY}'}\nd: *a\ne: {<<: *a}")
    tree = Source.read(tmp_path / "c.yaml").tree
    assert [dict(tree[name]) for name in "ade"] == [{"b": "${KEY}", "c": "a${KEY}"}] * 3
