"""Bad input, resuming, and the care taken with --out."""

import importlib.util
import json
import os
import re
import shutil
import signal

import pytest

from cotgate_plugins.beliefs.tags import tagged
from cotgate_plugins.train import settings
from tests.plugins.train.conftest import changed_weights, report_in, trajectory, write_rows
from tests.processes import ROOT

pytestmark = pytest.mark.xdist_group("train")
ROWS = [trajectory(number) for number in range(10)]


@pytest.fixture
def data(tmp_path):
    return write_rows(tmp_path / "rows.jsonl", ROWS)


@pytest.fixture
def stop_at(monkeypatch):
    """Sends this process Ctrl-C once, when a line of progress matches."""
    from cotgate_plugins.train.engine import running  # noqa: PLC0415

    def arrange(pattern):
        waiting, log = [pattern], running.log

        def watching(line):
            log(line)
            if waiting and re.search(waiting[0], line):
                waiting.clear()
                os.kill(os.getpid(), signal.SIGINT)

        monkeypatch.setattr(running, "log", watching)

    return arrange


def test_bad_rows_are_named_before_training_starts(train, tmp_path):
    good = trajectory(50)
    picture = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "x"}}]}]
    ending = good["completion"][0]["content"].replace("That", "<|im_end|>")
    bad = {
        "it is not valid JSON": "{oops",
        'it has no "completion"': {"prompt": "Hi"},
        '"prompt" is not a list of objects': good | {"prompt": [7]},
        '"prompt" has a turn that is not plain text': good | {"prompt": picture},
        '"completion" is not one message': good | {"completion": good["prompt"]},
        '"completion" is empty': good | {"completion": " "},
        "its reply is not think and speak blocks": good | {"completion": "Plain."},
        "it has other tags than most rows": trajectory(50, "muse"),
        r"it has [\d,]+ tokens, more than the 300": good | {"prompt": "Why? " * 400},
        r"its reply holds <\|im_end\|>": good | {"completion": ending},
    }
    file = write_rows(tmp_path / "rows.jsonl", [*bad.values(), *ROWS])
    ran = train("interleave", file, rl_steps=0, max_length=300)
    named, started, _ = ran.err.partition("Training on 9 rows, with 1 held out.")
    assert started
    for line, problem in enumerate(bad, 1):
        assert re.search(f"rows.jsonl: skipped line {line}: {problem}", named)


@pytest.mark.parametrize("recipe", ["student", "reprompter", "augment"])
def test_the_wrong_kind_of_file_trains_nothing(train, data, tmp_path, recipe):
    ran = train(recipe, data)
    assert (ran.code, (tmp_path / "out").exists()) == (2, False)
    assert "no row can be used" in ran.err
    assert re.search(rf'line 1: .*(`cotgate export {recipe}`|no "text")', ran.err)


def test_a_student_has_one_set_of_hypotheses_and_may_keep_its_instruction(train, tmp_path):
    def row(number, **posterior):
        prompt = [{"role": "system", "content": "Use tags. " * 20}, *trajectory(number)["prompt"]]
        text = tagged(posterior, None, None, "Hi")
        return {"prompt": prompt, "completion": text, "instruction": prompt[0]["content"].strip()}

    lines = [row(0, a=0.5, c=0.5), row(1, a=0.5, b=0.1), *(row(n, a=0.3, b=0.7) for n in range(4))]
    file = write_rows(tmp_path / "rows.jsonl", lines)
    ran = train("student", file, instruct="true")
    assert "line 1: it has other hypotheses" in ran.err
    assert "line 2: its reply is not a posterior that sums to one" in ran.err
    assert 'beliefs: {source: tags, instruct: true, hypotheses: ["a", "b"]}' in ran.out
    short = {"max_length": 120, "out": tmp_path / "short"}
    assert "no row can be used" in train("student", file, instruct="true", **short).err
    assert "Training on 3 rows" in train("student", file, **short).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set=lora_rnk=4"], 'Did you mean "lora_rank"?'),
        (["--set=decimals=1"], 'unknown setting "decimals"'),
        (["--set=epochs=3"], 'give "steps" or "epochs", but not both'),
        (["--set=micro_batch=3"], '"micro_batch" must divide "batch_size"'),
        (["--set=held_out=1"], '"held_out" should be less than 1'),
        (["--set=seed"], "write it as NAME=VALUE"),
        (["--test=people.csv"], "only for augment"),
    ],
)
def test_a_wrong_option_is_named(train, data, options, message):
    ran = train("interleave", data, *options)
    assert (ran.code, message in ran.err) == (2, True), ran.err


def test_a_missing_extra_gives_the_install_command(train, data, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n, *a: n != "trl" and find(n, *a))
    assert train("student", data) == (
        1,
        "",
        "Training needs the train extra: pip install '.[train]' in a clone.",
    )


def test_a_base_that_cannot_serve_is_refused(train, data, tiny, tmp_path):
    base = shutil.copytree(tiny, tmp_path / "base")
    template = base / "chat_template.jinja"
    template.write_text(template.read_text() + "<think>")
    assert "opens <think> itself" in train("interleave", data, base=base).err
    template.unlink()
    assert "has no chat template" in train("interleave", data, base=base).err
    assert train("interleave", data, base=tmp_path / "absent").err.startswith("Cannot load")


def test_a_run_that_was_stopped_ends_as_if_it_had_not_been(train, data, tmp_path, stop_at):
    chosen = {"steps": 6, "rl_steps": 0}
    whole = train("interleave", data, out=tmp_path / "whole", **chosen)
    stop_at("SFT: step 1 ")
    stopped = train("interleave", data, **chosen)
    assert (stopped.code, (tmp_path / "out/model").exists()) == (130, False)
    (tmp_path / "out/checkpoints/SFT/checkpoint-5").mkdir()

    # The same rows, as another program would save them.
    data.write_bytes("\r\n\r\n".join(map(json.dumps, ROWS)).encode("utf-8-sig"))
    resumed = train("interleave", data, **chosen)
    assert "SFT: from step 2 of 6" in resumed.err
    assert "Before: measuring" not in resumed.err
    assert not changed_weights(tmp_path / "whole/model", tmp_path / "out/model")
    assert resumed.out == whole.out.replace("/whole/", "/out/")
    again = train("interleave", data, **chosen)
    assert (again.out, "SFT" in again.err) == (resumed.out, False)
    shutil.rmtree(tmp_path / "out/model")
    assert "model is gone" in train("interleave", data, **chosen).err


def test_grpo_resumes_without_doing_sft_again(train, data, tmp_path, stop_at):
    chosen = {"rl_steps": 3, "generations": 2}
    stop_at("GRPO: step 1 ")
    assert train("interleave", data, **chosen).code == 130
    resumed = train("interleave", data, **chosen)
    assert re.findall(r"\w+: from step \d", resumed.err) == ["GRPO: from step 2"]
    assert list(report_in(tmp_path)["measures"]) == ["Before", "After SFT", "After GRPO"]


def test_grpo_may_be_tried_another_way_until_it_has_finished(train, data, stop_at):
    chosen = {"rl_steps": 3, "generations": 2}
    stop_at("GRPO: step 1 ")
    assert train("interleave", data, **chosen).code == 130
    assert "differs in: rl_steps." in train("interleave", data, **chosen | {"rl_steps": 0}).err
    again = train("interleave", data, **chosen | {"rl_steps": 1, "micro_batch": 2})
    assert re.findall(r"\w+: from step \d", again.err) == ["GRPO: from step 0"]
    assert "differs in: rl_steps." in train("interleave", data, **chosen).err


def test_a_stop_in_the_last_step_keeps_the_phase_and_a_rerun_keeps_an_edited_config(
    train, data, tmp_path, stop_at
):
    stop_at("SFT: step 2 of 2")
    stopped = train("interleave", data, rl_steps=0)
    assert (stopped.code, "After SFT" in stopped.err) == (130, False)
    resumed = train("interleave", data, rl_steps=0)
    assert (resumed.code, "SFT: from" in resumed.err) == (0, False)
    (tmp_path / "out/cotgate.yaml").write_text("Mine")
    assert "cotgate.yaml is kept" in train("interleave", data, rl_steps=0).out
    assert (tmp_path / "out/cotgate.yaml").read_text() == "Mine"


def test_a_changed_run_is_refused_until_it_is_restarted(train, data, tmp_path):
    train("interleave", data, rl_steps=0)
    out, first = tmp_path / "out", shutil.copytree(tmp_path / "out/model", tmp_path / "first")
    (out / "notes.txt").write_text("Mine")
    assert "differs in: seed." in train("interleave", data, rl_steps=0, seed=1).err
    assert "differs in: --base." in train("interleave", data, rl_steps=0, base=first).err
    write_rows(data, ROWS[1:])
    assert "differs in: the data." in train("interleave", data, rl_steps=0).err
    assert "would delete" in train("interleave", data, "--restart", base=out / "model").err
    assert not changed_weights(first, out / "model")
    assert train("interleave", data, "--restart", rl_steps=0).code == 0
    assert changed_weights(first, out / "model")
    assert (out / "notes.txt").read_text() == "Mine"


def test_a_folder_that_is_not_a_run_is_left_alone(train, data, tmp_path):
    theirs = tmp_path / "out/model/weights.bin"
    theirs.parent.mkdir(parents=True)
    theirs.write_text("Precious")
    (tmp_path / "out/run.json").write_text("{}")
    assert "has other files in it" in train("interleave", data, "--restart").err
    assert "is a file" in train("interleave", data, out=theirs).err
    assert theirs.read_text() == "Precious"


def test_two_runs_cannot_share_a_folder(train, data, tmp_path):
    import filelock  # noqa: PLC0415

    with filelock.FileLock(tmp_path / "out/run.lock"):
        assert "Another run is using" in train("interleave", data).err


def test_the_manual_names_every_setting():
    page = (ROOT / "docs/training.md").read_text()
    kinds = settings.InterleaveSettings, settings.StudentSettings, settings.AugmentSettings
    assert [name for kind in kinds for name in kind.model_fields if f"`{name}`" not in page] == []


def test_the_manuals_settings_are_valid(cotgate):
    page = (ROOT / "docs/training.md").read_text().replace("\\\n", "")
    commands = re.findall(r"^cotgate (train .*?)(?: +#.*)?$", page, re.MULTILINE)
    assert len(commands) >= 6
    for command in commands:
        assert "cannot read it: No such file" in cotgate(*command.split()).err, command
