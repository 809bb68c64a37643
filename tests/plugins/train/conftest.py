"""A tiny model with random weights and a real tokenizer, and the command in this process."""

import json
import os
from typing import NamedTuple

import pytest

from cotgate.cli import build_cli
from cotgate.errors import SetupError
from cotgate.policy.registry import Registry

# The command sets this too, but here the libraries are imported before it runs.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
QUICK = {"steps": 2, "batch_size": 2, "learning_rate": 0.01}


class Ran(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture(scope="session")
def tiny(outside, tmp_path_factory):
    """Its vocabulary is cut down, since the full one would be nearly all of the model's work."""
    import transformers  # noqa: PLC0415

    folder = tmp_path_factory.mktemp("tiny")
    real = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    words = "<think> <speak> posterior utterance billing outage user assistant Question Reasoning"
    tokenizer = real.train_new_from_iterator([f"{words} {real.chat_template}"], 400)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        eos_token_id=tokenizer.eos_token_id,
    )
    transformers.set_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def cotgate(outside, capfd, monkeypatch):
    """In this process, so that torch is imported once."""
    monkeypatch.setenv("COLUMNS", "160")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")

    def run(*arguments):
        capfd.readouterr()
        try:
            code = build_cli(Registry())(list(map(str, arguments)), standalone_mode=False) or 0
            problem = ""
        except SetupError as error:
            code, problem = error.exit_code, str(error)
        out, err = capfd.readouterr()
        return Ran(code, out, err + problem)

    return run


@pytest.fixture
def train(cotgate, tiny, tmp_path):
    def run(recipe, data, *options, base=tiny, out=tmp_path / "out", **settings):
        short = {} if recipe == "augment" else {"reply_tokens": 6}
        chosen = [f"--set={name}={value}" for name, value in (QUICK | short | settings).items()]
        return cotgate(
            "train", recipe, "--data", data, "--base", base, "--out", out, *options, *chosen
        )

    return run


def write_rows(file, rows):
    file.write_text("".join(f"{r if isinstance(r, str) else json.dumps(r)}\n" for r in rows))
    return file


def report_in(folder):
    return json.loads((folder / "out/report.json").read_text())


def weights_in(folder):
    from safetensors.torch import load_file  # noqa: PLC0415

    return load_file(folder / "model.safetensors")


def changed_weights(first, second):
    before, after = weights_in(first), weights_in(second)
    assert before.keys() == after.keys()
    return {name for name in before if not before[name].allclose(after[name], atol=1e-6)}


def trajectory(number, think="think"):
    text = (
        f"<{think}>{number} + 1 = {number + 1}.</{think}>\n<speak>That is {number + 1}.</speak>\n"
        f"<{think}>Doubled, {2 * number + 2}.</{think}>\n<speak>Answer: {2 * number + 2}</speak>"
    )
    return {
        "prompt": [{"role": "user", "content": f"What is twice {number} + 1?"}],
        "completion": [{"role": "assistant", "content": text}],
    }
