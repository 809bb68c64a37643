"""A raw completion, read as the chat reply that it amounts to. It does no I/O."""

import secrets
import time
from collections import defaultdict
from collections.abc import Iterator

from cotgate.protocols.chat.reasoning import TEXT_FIELDS
from cotgate.text.delimiters import CLOSE, OPEN, family_closed_by, marks_of
from cotgate.text.jsontext import Json, object_at, objects_in
from cotgate.upstreams.raw.template import Template
from cotgate.upstreams.raw.tool_calls import split_calls


class TraceSplitter:
    """Splits one choice's text at the template's own marks, and at no other family's."""

    def __init__(self, template: Template | None, *, thinking: bool) -> None:
        self._thinking = thinking
        self._form = template.trace_form if template else ""
        self._opens, self._closes, self._wraps = marks_in_output(template)
        self._held = ""
        self._after_mark = False
        self._owes_tag = thinking

    def feed(self, text: str, *, last: bool) -> Json:
        """The fields of a delta. What may be half a mark waits for the next text."""
        fields = defaultdict[str, str](str)
        for name, piece in self._pieces(self._held + text, last=last):
            fields[name] += piece
        return {name: text for name, text in fields.items() if text}

    def _pieces(self, text: str, *, last: bool) -> Iterator[tuple[str, str]]:
        tags = self._form == "tags"
        if self._owes_tag and tags:
            yield "content", OPEN
        self._owes_tag = False
        while True:
            marks = marks_of(self._closes if self._thinking else self._opens + self._wraps)
            end = len(text) if last else marks.half_at(text, 0)
            found = marks.pattern.search(text, 0, end)
            piece = text[: found.start() if found else end]
            if self._after_mark and not tags:
                piece = piece.lstrip()
                self._after_mark = not piece
            yield self._form if self._thinking and not tags else "content", piece
            if not found:
                self._held = text[end:]
                return
            text = text[found.end() :]
            if self._thinking or found[0] not in self._wraps:
                self._thinking, self._after_mark = not self._thinking, True
                if tags:
                    yield "content", OPEN if self._thinking else CLOSE


def marks_in_output(template: Template | None) -> tuple[tuple[str, ...], ...]:
    """The marks that open a trace, those that close it, and those around an answer."""
    if template is None or not template.closing:
        return (), (), ()
    opens, closes = tuple(filter(None, [template.opening.strip()])), (template.closing.strip(),)
    if family := family_closed_by(template.closing):
        return opens + family.opens, closes + family.closes, family.wraps
    return opens, closes, ()


class ChatShaper:
    """Turns one reply's completion, or each of its chunks in turn, into chat's shape."""

    def __init__(self, model: str, template: Template | None, *, thinking: bool) -> None:
        self._model = model
        self._template = template
        self._thinking = thinking
        self._splitters: dict[int, TraceSplitter] = {}
        self._identity = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time())}

    def whole(self, data: Json, *, reads_calls: bool) -> Json:
        if not (choices := objects_in(data.get("choices"))):
            return data
        shaped = [
            self._with_calls(c) if reads_calls else self._choice(c, "message") for c in choices
        ]
        return self._envelope(data, "chat.completion", shaped) | {"usage": data.get("usage")}

    def chunks(self, data: Json, *, with_usage: bool) -> Iterator[Json]:
        if data.get("error") or data.get("object") == "error":
            yield data
            return
        if choices := [self._choice(choice, "delta") for choice in objects_in(data.get("choices"))]:
            yield self._envelope(data, "chat.completion.chunk", choices)
        if with_usage and data.get("usage"):
            yield self._envelope(data, "chat.completion.chunk", []) | {"usage": data["usage"]}

    def _envelope(self, data: Json, kind: str, choices: list[Json]) -> Json:
        model = data.get("model") or self._model
        return self._identity | {"object": kind, "model": model, "choices": choices}

    def _with_calls(self, choice: Json) -> Json:
        text, calls = split_calls(str(choice.get("text") or ""))
        shaped = self._choice(choice | {"text": text}, "message")
        if calls:
            shaped["message"]["tool_calls"] = calls
        return shaped

    def _choice(self, choice: Json, key: str) -> Json:
        index = choice["index"] if type(choice.get("index")) is int else 0
        message: Json = {}
        if index not in self._splitters:
            self._splitters[index] = TraceSplitter(self._template, thinking=self._thinking)
            message = {"role": "assistant", "content": ""}
        reason, text = choice.get("finish_reason") or None, str(choice.get("text") or "")
        message |= self._splitters[index].feed(text, last=key == "message" or bool(reason))
        logprobs = _chat_logprobs(object_at(choice, "logprobs"))
        return {"index": index, key: message, "logprobs": logprobs, "finish_reason": reason}


def _chat_logprobs(given: Json) -> Json | None:
    if "content" in given:
        return given
    columns = [given.get(name) for name in ("tokens", "token_logprobs", "top_logprobs")]
    rows = zip(*(column if isinstance(column, list) else () for column in columns), strict=False)
    tokens = [
        {"token": token, "logprob": logprob, "top_logprobs": _ranked(others)}
        for token, logprob, others in rows
    ]
    return {"content": tokens} if tokens else None


def _ranked(alternatives: object) -> list[Json]:
    given = alternatives.items() if isinstance(alternatives, dict) else ()
    numbers = [(token, logprob) for token, logprob in given if isinstance(logprob, int | float)]
    numbers.sort(key=lambda each: -each[1])
    return [{"token": token, "logprob": logprob} for token, logprob in numbers]


def with_trace_as_answer(data: Json) -> Json:
    """A plain chat reply in which a choice that has only a trace has that as its answer."""
    for choice in objects_in(data.get("choices")):
        message = object_at(choice, "message")
        if not (message.get("content") or message.get("tool_calls")):
            texts = [message.pop(name, None) for name in TEXT_FIELDS]
            message["content"] = next(filter(None, texts), "")
    return data
