"""Finding the edit in a request: in its `cotgate` field, or as a changed assistant message."""

import asyncio
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cotgate import Request
from cotgate.errors import GatewayError
from cotgate.plugin import Record, Services
from cotgate.text import Json
from cotgate_plugins.edit.diff import Change, diff, words_of
from cotgate_plugins.edit.drafts import Draft, Pair, pair
from cotgate_plugins.edit.layout import find_passage
from cotgate_plugins.edit.settings import NAME, EditOptions

# Every distinct word must get a code point of its own in the diff.
MAX_CHARACTERS = 500_000
_REASONING_FIELDS = ("reasoning_content", "reasoning")
# Anyone may have been given a shorter reply.
_WORDS_THAT_TELL = 5


@dataclass(frozen=True)
class Edit:
    """`conversation` is what led to the reply that was edited. `parent` is its record, if any.

    With `guessed`, the parent may be another person's, so none of its text may be passed on.
    """

    conversation: list[Json]
    texts: Pair
    changes: list[Change]
    parent: Record | None
    guessed: bool = False

    @property
    def question(self) -> str:
        """All that the model was told, as against what it said."""
        messages = Request({"messages": self.conversation}).messages
        return "\n".join(message.text for message in messages if message.role != "assistant")

    @property
    def round(self) -> int:
        return 1 + int(self._parent_detail.get("round", 0))

    @property
    def earlier(self) -> list[str]:
        """The corrections of earlier rounds, but for those that this edit has changed."""
        original, edited, tail = self.texts.original, self.texts.edited, self.changes[-1]
        only_cut = len(self.changes) > 1 and tail.whole_steps and tail.start == len(edited)
        standing = f"{edited}\n{tail.old}" if only_cut else edited
        return [
            correction
            for correction in self._parent_detail.get("corrections", ())
            if find_passage(edited if self.guessed else standing, correction) >= 0
            or (not self.guessed and find_passage(original, correction) < 0)
        ]

    @property
    def _parent_detail(self) -> Json:
        revision = self.parent.findings.get(NAME) if self.parent else None
        return revision.detail if revision else {}


def topic(conversation: Sequence[Json]) -> object:
    """The same for a conversation however a front end sends it back."""
    messages = Request({"messages": list(conversation)}).messages
    return [
        [message.role, message.text.replace("\r\n", "\n").strip(), _attachments(raw)]
        for message, raw in zip(messages, conversation, strict=True)
    ]


def messages_of(request: Request) -> list[Json]:
    given = request.body.get("messages")
    return given if isinstance(given, list) and all(isinstance(m, dict) for m in given) else []


def before_reply(messages: list[Json]) -> list[Json]:
    return messages[:-1] if messages and messages[-1].get("role") == "assistant" else messages


async def requested(
    services: Services, request: Request, options: EditOptions, *, named: bool
) -> Edit:
    """`named` says that the request names its end user."""
    if (options.original is None) == (options.exchange_id is None):
        raise GatewayError(
            400, "invalid_request", 'An edit needs either "original" or "exchange_id".'
        )
    _require_size(options.edited, options.original or "")
    edited, conversation = Draft.read(options.edited), before_reply(messages_of(request))
    if not edited.text:
        raise GatewayError(400, "edit_empty", 'The edit is empty: "edited" has no text.')
    parent: Record | None
    guessed = False
    if options.exchange_id is not None:
        parent = await services.record(options.exchange_id)
        replies = _replies(parent)
        conversation = conversation or before_reply(messages_of(parent.exchange.request))
    else:
        replies = [Draft.read(options.original or "")]
        records = await services.recall(topic(conversation))
        holders = await asyncio.to_thread(_with_reply, records, replies[0])
        parent = holders[0] if holders else None
        guessed = not named and (
            len(holders) > 1 or len(replies[0].text.split()) < _WORDS_THAT_TELL
        )
        replies = _replies(parent) if parent else replies
    if not any(reply.text for reply in replies):
        raise GatewayError(400, "edit_empty", "The original reply has no text to edit.")
    if not conversation:
        raise GatewayError(
            400, "invalid_request", 'An edit needs the "messages" that led to the reply.'
        )
    _require_size(*(reply.text for reply in replies))
    texts = await asyncio.to_thread(_pair, replies, edited, options, parent)
    changes = await asyncio.to_thread(diff, texts.original, texts.edited)
    if not changes:
        message = "The edit changes nothing. Line endings and spacing do not count."
        raise GatewayError(400, "edit_unchanged", message)
    return Edit(conversation, texts, changes, parent, guessed)


async def detected(services: Services, request: Request, *, named: bool) -> Edit | None:
    """A trailing assistant message that is none of the replies recorded for its conversation."""
    messages = messages_of(request)
    conversation = before_reply(messages)
    if len(conversation) in (0, len(messages)) or messages[-1].get("tool_calls"):
        return None
    thoughts = (messages[-1].get(name) for name in _REASONING_FIELDS)
    reasoning = next((text for text in thoughts if isinstance(text, str) and text), "")
    edited = Draft.read(request.messages[-1].text, reasoning)
    records = await services.recall(topic(conversation)) if edited.text else []
    if records:
        _require_size(edited.text)
    edit = await asyncio.to_thread(_closest, conversation, records, edited) if records else None
    return replace(edit, guessed=not named) if edit else None


def _closest(conversation: list[Json], records: list[Record], edited: Draft) -> Edit | None:
    # A prefilled reply counts only where it may have gone on from an ordinary one.
    records = list(itertools.dropwhile(_prefill, reversed(records)))[::-1]
    owners = {reply: record for record in reversed(records) for reply in _replies(record)}
    replies = [reply for reply in reversed(owners) if 0 < len(reply.text) <= MAX_CHARACTERS]
    for reply in replies:
        # A client that stopped a stream holds only its start, and is asking for the rest.
        whole = reply.text if edited.reasoning else reply.content
        if owners[reply].exchange.error and whole.startswith(edited.text):
            return None
    if not replies:
        return None
    texts = pair(replies, edited, "content", recorded=True)
    changes = diff(texts.original, texts.edited)
    return Edit(conversation, texts, changes, owners[texts.reply]) if changes else None


def _pair(replies: list[Draft], edited: Draft, options: EditOptions, parent: Record | None) -> Pair:
    if options.original is None or parent is None:
        return pair(replies, edited, options.part, recorded=parent is not None)
    # The record tells which part `original` is; the client's own text is still what is compared.
    given = Draft.read(options.original)
    found = pair(replies, given, options.part, recorded=True)
    part = options.part or (
        None if given.reasoning else "reasoning" if found.private else "content"
    )
    return pair([given], edited, part, recorded=True)._replace(reply=found.reply)


def _replies(record: Record) -> list[Draft]:
    """As they were delivered, so an edit never brings hidden reasoning to light."""
    start = _prefill(record)
    return [
        Draft.read(
            c.text if c.text.lstrip().startswith(start.strip()) else start + c.text, c.reasoning
        )
        for c in record.exchange.reply.choices
    ]


def _prefill(record: Record) -> str:
    """The start of the reply, if the client wrote it and it was no edit."""
    last = record.exchange.request.messages[-1:]
    return (
        last[0].text if last and last[0].role == "assistant" and NAME not in record.findings else ""
    )


def _with_reply(records: list[Record], original: Draft) -> list[Record]:
    words = words_of(original.text) if records else ()

    def holds(reply: Draft) -> bool:
        return words in map(words_of, (reply.reasoning, reply.content, reply.text))

    return [r for r in records if words and any(map(holds, _replies(r)))]


def _attachments(message: Json) -> list[object]:
    content = message.get("content")
    parts = content if isinstance(content, list) else []
    return [part for part in parts if not isinstance(part, dict) or part.get("type") != "text"]


def _require_size(*texts: str) -> None:
    if any(len(text) > MAX_CHARACTERS for text in texts):
        message = f"A text to edit may have at most {MAX_CHARACTERS:,} characters."
        raise GatewayError(413, "edit_too_long", message)
