"""Requests and replies that are costly to handle, each with the policy that makes it so."""

from typing import Any, NamedTuple

from benchmarks.scale.workload import prose, question, with_image

_STEP_BYTES = 33
_RULES = {
    "deny": [rf"(?i)\bproject {name}\b" for name in ("amber", "birch", "cedar", "delta", "elm")],
    "redact": [
        r"[\w.+-]+@[\w-]+\.[\w.]+",
        r"\b\d{3}-\d{2}-\d{4}\b",
        r"\b(?:\d[ -]?){13,16}\b",
        r"\bsk-[A-Za-z0-9]{20,}",
        r"\+\d{1,3}[ -]\d{3,}",
    ],
}
_CHECK = {"faithfulness": {"sample": 1}}


class StallingInput(NamedTuple):
    title: str
    policy: list[dict[str, Any]]
    body: dict[str, Any]


def stalling_inputs(scale: float) -> dict[str, StallingInput]:
    def times(count: int) -> int:
        return max(1, round(count * scale))

    def saying(text: str, piece: int = 0, reasoning: str = "") -> dict[str, Any]:
        says = {"text": text, "piece": piece, "reasoning": reasoning}
        return question(0, says=says, stream=bool(piece))

    def targeting(**target: str) -> list[dict[str, Any]]:
        return [{"faithfulness": {"sample": 0, "targets": [target]}}]

    dots, motif, turns = times(17_000), "refund " * times(4000), times(2000)
    nested = r"(\w+ ?)*refund.*approved"
    messages = [
        {"role": ("user", "assistant")[n % 2], "content": f"{prose(500, n)} ann{n}@example.com"}
        for n in range(turns)
    ]
    conversation = question(0)
    conversation["messages"][1:] = [*messages, conversation["messages"][0]]
    trace = question(0, steps=max(3, times(1_000_000) // _STEP_BYTES))
    addresses = "Write to ann@example.com today. " * times(30_000)
    steps = "The road is 3 km long. We add 2 km.\n"
    sums = "".join(f"Then we add {n} and 7, so {n} + 7 = {n + 7}.\n" for n in range(times(22_000)))
    return {
        "decision": StallingInput(
            "A target's `decision`, the first with a unit",
            targeting(decision="5000 m"),
            saying(f"{steps}Answer: 5 km"),
        ),
        "long-decision": StallingInput(
            f"A target's `decision` on {len(steps) * times(3000):,} bytes",
            targeting(decision="7 km"),
            saying(f"{steps * times(3000)}So it is 5 km."),
        ),
        "dots": StallingInput(
            f"{dots:,} dots under `disclosure`",
            [{"disclosure": {}}],
            saying(f"<think>It is 4.</think><speak>{'.' * dots} It is 4.</speak>", piece=dots),
        ),
        "prompt": StallingInput(
            f"A target's `prompt` on {len(motif):,} bytes of one motif",
            targeting(prompt=nested),
            question(0) | {"messages": [{"role": "user", "content": motif}]},
        ),
        "pattern": StallingInput(
            f"A target's `pattern` on {len(motif):,} bytes of one motif",
            targeting(pattern=nested),
            saying(motif),
        ),
        "messages": StallingInput(
            f"`rules` on {turns:,} messages, with a check",
            [{"rules": _RULES}, _CHECK],
            conversation,
        ),
        "reply": StallingInput(
            f"`rules` on a reply of {len(addresses):,} bytes, full of matches",
            [{"rules": _RULES | {"applies_to": ["answer"]}}],
            saying(addresses),
        ),
        "chunks": StallingInput(
            f"`rules` on a stream of {len(addresses) // 10 // 4:,} chunks",
            [{"rules": _RULES | {"applies_to": ["answer"]}}],
            saying(addresses[: len(addresses) // 10], piece=4),
        ),
        "image": StallingInput(
            f"`rules` on an image of {times(5_000_000):,} bytes",
            [{"rules": _RULES}],
            with_image(times(5_000_000)),
        ),
        "trace": StallingInput(
            f"A check of a trace of {times(1_000_000):,} bytes", [_CHECK], trace
        ),
        "sums": StallingInput(
            f"A check of {len(sums):,} bytes of sums in the answer",
            [_CHECK],
            saying(f"{sums}The answer is 42"),
        ),
        "screened-trace": StallingInput(
            "A check of that trace under `rules`", [{"rules": _RULES}, _CHECK], trace
        ),
    }
