"""Scripted servers that differ in how they continue a prefill. None is a real model."""

from dataclasses import dataclass

from cotgate.testing import DONE, Script, chunk

QUESTION = "3 bags hold 5 apples each, and 2 apples rot. How many are good?"
ORIGINAL = "Okay, let's see.\nThere are 3 * 5 = 16 apples.\nSo 16 - 2 = 14 are good."
EDITED = ORIGINAL.replace("5 = 16", "5 = 15")
START = "Okay, let's see.\nThere are 3 * 5 = 15 apples.\n"
REST = "So 15 - 2 = 13 are good."
ANSWER = "13"


@dataclass
class Server:
    """`prefill` is `echoes` like llama-server, `raw` like vLLM, `parsed` like vLLM with a
    reasoning parser, `closes` like the Qwen3 template, or `refuses`. `size` is that of a chunk."""

    prefill: str = "echoes"
    thinks: bool = False
    rest: str = REST
    distilled: str = "There are 3 * 5 = 15 apples."
    size: int = 7

    def __call__(self, body):
        last = body["messages"][-1]
        if last["role"] == "assistant":
            return self.go_on(body, last)
        if "Shorten this" in str(last["content"]):
            return self.distilled
        if "chat_template_kwargs" in body:
            return "43"
        text = ORIGINAL if last["content"] == QUESTION else self.rest
        answer = "14" if text == ORIGINAL else ANSWER
        return self.say(body, answer, text) if self.thinks else self.say(body, text)

    def go_on(self, body, turn):
        flagged = body.get("continue_final_message")
        if self.prefill == "refuses" or (self.prefill != "echoes" and not flagged):
            return Script.json({"detail": "Unexpected fields"}, 422)
        thought, said = turn.get("reasoning_content", ""), turn["content"]
        still_thinking = not said if thought else said.count("think>") == 1
        rest = "-river." if "password" in str(body["messages"][0]) else self.rest
        if self.prefill == "echoes" and still_thinking:
            return self.say(body, ANSWER, thought.lstrip() + rest)
        if self.prefill == "echoes":
            return self.say(body, said.lstrip() + rest, thought.lstrip())
        if still_thinking and self.prefill == "closes":
            return self.say(body, "Hello.")
        if still_thinking and self.prefill == "parsed":
            return self.say(body, ANSWER, rest)
        return self.say(body, f"{rest}</think>{ANSWER}" if still_thinking else rest)

    def say(self, body, text, reasoning=""):
        if not body.get("stream"):
            return Script.saying(body, text, reasoning)
        frames = [
            chunk({field: whole[at : at + self.size]})
            for field, whole in (("reasoning_content", reasoning), ("content", text))
            for at in range(0, len(whole), self.size)
        ]
        return Script([chunk({"role": "assistant"}), *frames, chunk({}, "stop"), DONE])


def results(answered):
    return (answered.chunks or [answered.json])[-1]["cotgate"]["edit"]


def last_prompt(upstream):
    return upstream.requests[-1].body["messages"]
