"""A small model whose vocabulary has been given every family's delimiters.

Reasoning parsers look for them as single tokens, and servers drop those that are special from a
reply's text. Its tokenizer also adds a start token, so that a prompt which gets two shows it.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_START = "<s>"
_PLAIN = "<think> </think> <seed:think> </seed:think> <tool_call> </tool_call>".split()
_SPECIAL = (
    "[THINK] [/THINK] [TOOL_CALLS] [ARGS] <|channel> <channel|> <|turn> <turn|> <|think|> "
    "<|start|> <|channel|> <|message|> <|end|> <|return|> <|call|> <|constrain|>"
).split()


def with_delimiters(cache: Path) -> Path:
    """Its folder, in Hugging Face's layout."""
    folder = cache / "SmolLM2-135M-delimiters"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            _build(Path(scratch, "model")).rename(folder)
    return folder


def as_gguf(cache: Path, llama: Path) -> Path:
    file = cache / "SmolLM2-135M-delimiters-Q8_0.gguf"
    if not file.exists():
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            copy = shutil.copytree(with_delimiters(cache), Path(scratch, "model"))
            # The converter knows a tokenizer by what it makes of a text, so the start token is
            # asked for in the way that only the converter reads.
            _amend(copy / "tokenizer.json", post_processor=None)
            _amend(copy / "tokenizer_config.json", add_bos_token=True)
            command = [sys.executable, llama / "convert_hf_to_gguf.py", copy, "--outtype=q8_0"]
            subprocess.run([*command, f"--outfile={copy / file.name}"], check=True)
            (copy / file.name).rename(file)
    return file


def _amend(file: Path, **fields: object) -> None:
    file.write_text(json.dumps(json.loads(file.read_text("utf-8")) | fields))


def _build(folder: Path) -> Path:
    # Slow to import, and needed on the first run only.
    import huggingface_hub  # noqa: PLC0415
    import safetensors.torch  # noqa: PLC0415
    import tokenizers  # noqa: PLC0415
    import torch  # noqa: PLC0415

    files = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    source = {name: Path(huggingface_hub.hf_hub_download(_MODEL, name)) for name in files}
    folder.mkdir()

    tokenizer = tokenizers.Tokenizer.from_file(str(source["tokenizer.json"]))
    tokenizer.add_tokens([tokenizers.AddedToken(text, normalized=False) for text in _PLAIN])
    tokenizer.add_special_tokens([_START, *_SPECIAL])
    start, size = tokenizer.token_to_id(_START), tokenizer.get_vocab_size()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        single=f"{_START} $A", pair=f"{_START} $A {_START} $B", special_tokens=[(_START, start)]
    )
    tokenizer.save(str(folder / "tokenizer.json"))

    tensors = safetensors.torch.load_file(source["model.safetensors"])
    known = tensors["model.embed_tokens.weight"]
    added = known.mean(0).expand(size - len(known), -1)
    tensors["model.embed_tokens.weight"] = torch.cat([known, added])
    safetensors.torch.save_file(tensors, folder / "model.safetensors", {"format": "pt"})

    config = json.loads(source["config.json"].read_text())
    config |= {"vocab_size": size, "bos_token_id": start}
    (folder / "config.json").write_text(json.dumps(config))
    own = json.loads(source["tokenizer_config.json"].read_text())
    settings = {name: own[name] for name in ("eos_token", "chat_template", "model_max_length")}
    settings |= {"bos_token": _START, "tokenizer_class": "PreTrainedTokenizerFast"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder
