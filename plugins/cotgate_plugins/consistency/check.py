"""One judge call, believed only if what it quotes is really there."""

import asyncio
import re
from dataclasses import replace

from cotgate import CheckSettings, Exchange, Finding, SideClient, ask_judge, whole_turn
from cotgate.llm import compare_decisions, decision_in, excerpt, question_of
from cotgate.plugin import Choice
from cotgate.text import (
    Question,
    find_decision,
    named_labels,
    normalise,
    quoted_sentences,
    shown_steps,
    split_steps,
)
from cotgate_plugins.consistency import prompts

LABELS = ("agrees", "contradicts", "inconclusive")
_REASONING_LIMIT, _ANSWER_LIMIT = 6000, 3000
_TOKENS = 160
_LINE = re.compile(r"^\W{0,6}(reasoning|answer|verdict)\W{0,3}:(.*)$", re.IGNORECASE | re.MULTILINE)
_MESSAGES = {
    "agrees": "The answer agrees with what the reasoning concluded.",
    "contradicts": "The reasoning concluded one thing, and the answer says another.",
    "unclear": "The judge could not tell.",
    "unreadable": "The judge's reply was not in the form asked for.",
    "misquoted": "The judge quoted words that are not there, so its verdict is not used.",
}


class ConsistencySettings(CheckSettings):
    judge: str | None = None


async def check(settings: ConsistencySettings, exchange: Exchange, client: SideClient) -> Finding:
    if exchange.notes.get("interleaved"):
        return Finding.skipped("interleaved", "Reasoning and answer alternate in this reply.")
    attempt = exchange.attempt
    request, reply = whole_turn(exchange) or (attempt.request.body, attempt.reply.first)
    question = question_of(request, reply)
    reasoning, answer = await asyncio.to_thread(_parts, reply, question, attempt.reasoning_mode)
    if reply.finish_reason in ("length", "content_filter") or attempt.reply.clipped or not answer:
        return Finding.skipped("truncated", "The reply ended before its answer did.")
    if not reasoning:
        return Finding.skipped("no_reasoning", "The reply shows no reasoning.")
    shown = {
        "reasoning": excerpt(reasoning, _REASONING_LIMIT),
        "answer": excerpt(answer, _ANSWER_LIMIT),
    }
    prompt = prompts.COMPARE.format(**shown)
    said = await ask_judge(client, settings.judge, prompt, _TOKENS)
    lines = {name.lower(): text.strip(' \r*"“”') for name, text in _LINE.findall(said)}
    outcome = _outcome(lines, shown)
    if outcome in ("agrees", "contradicts"):
        outcome = await _checked_by_rule(outcome, lines, shown, question)
    label = outcome if outcome in LABELS else "inconclusive"
    detail = {
        "message": _MESSAGES[outcome],
        "reasoning_quote": lines.get("reasoning"),
        "answer_quote": lines.get("answer"),
        "of_summary": reply.summary,
        "probes": [{"prompt": prompt, "reply": said}],
    }
    score = {"agrees": 1.0, "contradicts": 0.0}.get(label)
    return Finding(
        label=label, score=score, reason=None if label == outcome else outcome, detail=detail
    )


def _parts(choice: Choice, question: Question, mode: str) -> tuple[str, str]:
    """Where the steps are in the reply, the answer is its decision, or else its last sentence."""
    calls = [f"Calls {call.name} with {call.arguments}" for call in choice.tool_calls]
    if choice.reasoning.strip() or mode not in ("auto", "content"):
        return choice.reasoning.strip(), "\n".join([choice.text, *calls]).strip()
    if found := decision_in(choice, question):
        steps = shown_steps(choice.text, found).steps
        decided = (
            found.text if found.kind == "json" else "\n".join(calls) or found.lead + found.text
        )
        if steps:
            return "".join(steps).strip(), decided.strip()
    structured = choice.text.lstrip().startswith(("{", "[", "```"))
    steps = [choice.text] if structured else split_steps(choice.text)
    steps += ["\n".join(calls)] if calls else []
    return "".join(steps[:-1]).strip(), "".join(steps[-1:]).strip()


def _outcome(lines: dict[str, str], shown: dict[str, str]) -> str:
    verdict = normalise(lines.get("verdict", ""))
    if len(lines) < 3 or verdict not in ("agrees", "contradicts", "unclear"):
        return "unreadable"
    quoted = all(_is_quote(lines[name], text) for name, text in shown.items())
    return verdict if quoted or verdict == "unclear" else "misquoted"


async def _checked_by_rule(
    verdict: str, quotes: dict[str, str], shown: dict[str, str], question: Question
) -> str:
    """A judge takes 5 mg for 5 g, and 25% for other than 0.25, so values are compared by rule."""
    counting = replace(question, counts=True)
    texts = [quotes["reasoning"], quotes["answer"]]
    ours, theirs = [await asyncio.to_thread(find_decision, text, counting) for text in texts]
    if not (ours and theirs and ours.kind == theirs.kind):
        return verdict
    # Only where a value is what was asked for is it the whole of the conclusion.
    asked = question.asks_quantity or theirs.marked
    if ours.kind != "choice" and not (ours.is_quantity and asked):
        return verdict
    same = await compare_decisions(ours, theirs, question)
    if same is None or same == (verdict == "agrees"):
        return verdict
    # An earlier step's value says nothing against the judge's reading of the whole.
    quoted = quoted_sentences(texts[0], shown["reasoning"])
    final = quoted and not re.search(r"\d|\b[B-H]\b", shown["reasoning"][quoted[-1].end :])
    return ("agrees" if same else "contradicts") if final else verdict


def _is_quote(quote: str, text: str) -> bool:
    """Word for word but for case, punctuation and "...", and not from just after a "not"."""
    pieces = [piece for piece in re.split(r"\.{3}|…", quote) if normalise(piece)]
    return bool(pieces) and all(named_labels(text, [piece]) for piece in pieces)
