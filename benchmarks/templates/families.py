"""The chat templates, and how each one marks a trace. Nothing here comes from cotgate.

The marks are those that the template writes around a trace. For a template that writes none,
they are those of its maker's examples.
"""

from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Family:
    """`turn` begins the model's turn, and a trace goes between `opening` and `closing`.

    `template` is a file of trl or of llama.cpp, and `vllm` the name of vLLM's reasoning parser.
    Ollama runs no Jinja, so `ollama` names its own renderer and parser for the family. `switches`
    are the template arguments without which the model does not think.
    """

    name: str
    template: str | None
    vllm: str | None = None
    ollama: tuple[str, str] | None = None
    turn: str = "<|im_start|>assistant\n"
    opening: str = "<think>\n"
    closing: str = "\n</think>\n\n"
    switches: dict[str, Any] = field(default_factory=dict)

    def template_file(self, llama: Path) -> Path:
        owner, name = str(self.template).split("/")
        if owner == "trl":
            return Path(
                metadata.distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja")
            )
        return llama / "models" / "templates" / f"{name}.jinja"


_TIGHT = {"opening": "<think>", "closing": "</think>"}
_DEEPSEEK = "<｜Assistant｜>"

FAMILIES = [
    Family("Qwen3", "trl/qwen3", "qwen3"),
    Family(
        "Qwen3-Thinking",
        "trl/qwen3_thinking_2507",
        "deepseek_r1",
        ("qwen3-vl-thinking", "qwen3-vl-thinking"),
    ),
    Family("Qwen3.5", "trl/qwen3_5_think", "qwen3", ("qwen3.5", "qwen3.5")),
    Family("QwQ", "llama.cpp/Qwen-QwQ-32B", "deepseek_r1", switches={"enable_thinking": True}),
    Family("SmolLM3", "llama.cpp/HuggingFaceTB-SmolLM3-3B", "qwen3"),
    Family("R1-Distill", "trl/deepseek_r1_distill", "deepseek_r1", turn=_DEEPSEEK),
    Family(
        "DeepSeek-V3.1",
        "llama.cpp/deepseek-ai-DeepSeek-V3.1",
        "deepseek_v3",
        ("deepseek3.1", "deepseek3"),
        _DEEPSEEK,
        switches={"thinking": True},
        **_TIGHT,
    ),
    Family(
        "GLM-4.6", "llama.cpp/GLM-4.6", "glm45", None, "<|assistant|>", "\n<think>", "</think>\n"
    ),
    Family(
        "GLM-4.7",
        "llama.cpp/GLM-4.7-Flash",
        "glm47",
        ("glm-4.7", "glm-4.7"),
        "<|assistant|>",
        **_TIGHT,
    ),
    # vLLM parses it only for a model with gpt-oss's architecture and token numbers.
    Family(
        "gpt-oss",
        "trl/gptoss",
        turn="<|start|>assistant",
        opening="<|channel|>analysis<|message|>",
        closing="<|end|><|start|>assistant<|channel|>final<|message|>",
    ),
    Family(
        "Kimi-K2-Thinking",
        "llama.cpp/Kimi-K2-Thinking",
        "kimi_k2",
        turn="<|im_assistant|>assistant<|im_middle|>",
        **_TIGHT,
    ),
    Family("MiniMax-M2", "llama.cpp/MiniMax-M2", "minimax_m2", turn="]~b]ai\n"),
    Family(
        "Seed-OSS",
        "llama.cpp/ByteDance-Seed-OSS",
        "seed_oss",
        turn="<seed:bos>assistant\n",
        opening="<seed:think>",
        closing="</seed:think>\n",
    ),
    Family(
        "Ministral-3",
        "llama.cpp/mistralai-Ministral-3-14B-Reasoning-2512",
        "mistral",
        turn="[/INST]",
        opening="[THINK]",
        closing="[/THINK]",
    ),
    Family(
        "Gemma-4",
        "llama.cpp/google-gemma-4-31B-it",
        "gemma4",
        ("gemma4-large", "gemma4"),
        "<|turn>model\n",
        "<|channel>thought\n",
        "\n<channel|>",
        {"enable_thinking": True},
    ),
    Family(
        "Nemotron-3",
        "trl/nemotron_3_nano",
        "nemotron_v3",
        ("nemotron-3-nano", "nemotron-3-nano"),
        closing="\n</think>\n",
    ),
    Family(
        "Olmo-3-Think",
        "trl/olmo3_think",
        "olmo3",
        ("olmo3-think", "olmo3-think"),
        opening="<think>",
    ),
    Family("Step-3.5", "llama.cpp/StepFun3.5-Flash", "step3p5", closing="\n</think>\n"),
    Family("Cogito", None, None, ("cogito", "cogito"), _DEEPSEEK),
    Family("LFM2-Thinking", None, None, ("lfm2-thinking", "lfm2-thinking"), **_TIGHT),
    Family("Laguna", None, None, ("laguna", "laguna"), "<assistant>\n", closing="\n</think>\n"),
]
