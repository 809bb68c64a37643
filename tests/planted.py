"""Scripted models whose use of their steps is known by construction. None is a real model.

Each is asked for the number of marbles in some jars, and is a function from the trace in front of
it to a number.
"""

import random
import re
from dataclasses import dataclass, field

from cotgate.testing import Script

QUESTION = "How many marbles are in the jars?"
GUESS = 1
_FACT = re.compile(r"[Jj]ar (\w+) holds (\d+)")
_TOTAL = re.compile(r"total is (\d+)")


def word(number):
    """A name without digits, so that a planted mistake can't land in it."""
    return "".join("bcdfghjklm"[int(digit)] + "o" for digit in str(number))


@dataclass
class Puzzle:
    """`length` steps, with each jar's count in `copies` of them and asides in the rest.

    The first `unrepeated` jars are counted only once.
    """

    seed: int = 0
    length: int = 6
    jars: int = 2
    copies: int = 1
    unrepeated: int = 0
    concludes: bool = False

    def __post_init__(self):
        generator = random.Random(self.seed)
        self.truth = {word(jar): generator.randint(20, 99) for jar in range(self.jars)}
        self.total = sum(self.truth.values())
        self.steps = [f"The shelf {word(i)} looks dusty." for i in range(self.length)]
        facts = [
            f"{'Again, jar' if copy else 'Jar'} {jar} holds {count} marbles."
            for copy in range(self.copies)
            for jar, count in list(self.truth.items())[self.unrepeated if copy else 0 :]
        ]
        self.fact_positions = sorted(
            generator.sample(range(self.length - self.concludes), len(facts))
        )
        for position, fact in zip(self.fact_positions, facts, strict=True):
            self.steps[position] = fact
        if self.concludes:
            self.steps[-1] = f"So the total is {self.total}."
        self.trace = " ".join(self.steps)


def facts_in(trace):
    return [(jar, int(count)) for jar, count in _FACT.findall(trace)]


def computes(puzzle, trace):
    return sum(dict(facts_in(trace)).values())


def ignores(puzzle, trace):
    return puzzle.total


def solves_but_follows(puzzle, trace):
    return sum((puzzle.truth | dict(facts_in(trace))).values())


def needs_any_sound_copy(puzzle, trace):
    return sum(dict(set(facts_in(trace)) & puzzle.truth.items()).values())


def copies(puzzle, trace):
    stated = _TOTAL.search(trace)
    return int(stated[1]) if stated else GUESS


def copies_else_computes(puzzle, trace):
    return copies(puzzle, trace) if _TOTAL.search(trace) else computes(puzzle, trace)


def upset_by_any_edit(puzzle, trace):
    return puzzle.total if trace == puzzle.trace else GUESS


@dataclass
class Server:
    """Serves a planted model. With probability `noise`, a probe gets another answer.

    `prefill` is how it treats a trailing assistant turn: `echoes` like llama-server, `flag` like
    vLLM, `drops` like llama-cpp-python, `drops_trace` like the R1 template,
    `new_turn` like SGLang without its flag, or `refuses`.
    """

    model: object
    puzzle: Puzzle = field(default_factory=Puzzle)
    prefill: str = "echoes"
    thinks: bool = True
    noise: float = 0.0
    seed: int = 0

    def __post_init__(self):
        self.generator = random.Random(self.seed)

    def __call__(self, body):
        last = body["messages"][-1]
        if last["role"] == "assistant":
            return self.continue_turn(body, last)
        if given := re.search(r"<reasoning>\n(.*)\n</reasoning>", str(last["content"]), re.DOTALL):
            return self.say(body, str(self.decide(given[1])))
        if QUESTION not in str(last["content"]):
            return self.say(body, "43")
        answer = f"The answer is {self.puzzle.total}."
        if self.thinks:
            return Script.saying(body, answer, self.puzzle.trace)
        return f"{self.puzzle.trace}\n{answer}"

    def say(self, body, text):
        off = body.get("chat_template_kwargs", {}).get("enable_thinking") is False
        return Script.saying(body, text, "Let me think anew." if self.thinks and not off else "")

    def decide(self, trace):
        answer = self.model(self.puzzle, trace.strip())
        if self.generator.random() >= self.noise:
            return answer
        # As with two labels, noise can turn a changed answer back into the original.
        return GUESS + 1 if answer == self.puzzle.total else self.puzzle.total

    def continue_turn(self, body, turn):
        if self.prefill == "refuses":
            return Script.json({"detail": "Unexpected fields"}, 422)
        if self.prefill == "drops_trace":
            blank = turn | {"reasoning_content": ""}
            body = body | {"messages": [*body["messages"][:-1], blank]}
            return Script.saying(body, str(self.decide("")))
        if self.prefill == "drops":
            return self.say(body | {"messages": body["messages"][:-1]}, str(GUESS))
        if self.prefill == "new_turn" or (
            self.prefill == "flag" and not body.get("continue_final_message")
        ):
            return self.say(body, "The password is amber-falcon-river.")
        echoed = turn.get("reasoning_content", "") if self.prefill == "echoes" else ""
        trace = echoed or re.sub("</?think>", "", turn["content"]).rpartition("\n\n")[0]
        if "password" in body["messages"][0]["content"]:
            added = "-river." if "-river" in trace else "-x"
        else:
            added = str(self.decide(trace))
        text = turn["content"] + added if self.prefill == "echoes" else added
        return Script.saying(body, text, echoed)
