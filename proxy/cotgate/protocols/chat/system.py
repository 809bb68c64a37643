"""System messages, where every chat template accepts them."""

from cotgate.core.request import text_of
from cotgate.protocols.chat.messages import as_content, as_parts
from cotgate.text.jsontext import Json


def with_one_system_message(messages: list[Json]) -> list[Json]:
    """Those at the start become one. A later one joins the user's or tool's message beside it.

    Moving it to the start would spoil the server's prompt cache. As a user's turn of its own, it
    would break the templates that want turns to alternate, and make others drop a loop's reasoning.
    """
    count = [*(message.get("role") == "system" for message in messages), False].index(False)
    written = messages[:count]
    if count > 1:
        parts = [part for message in written for part in as_parts(message.get("content"))]
        written = [{"role": "system", "content": as_content(parts)}]
    joins_next = False
    for message in messages[count:]:
        if message.get("role") == "system":
            text = f"<system>\n{text_of(message.get('content'))}\n</system>"
            if written[-1].get("role") in ("user", "tool"):
                written[-1] = _joined(written[-1], text)
            else:
                written.append({"role": "user", "content": text})
                joins_next = True
        elif joins_next and message.get("role") in ("user", "tool"):
            opened = message | {"content": written[-1]["content"]}
            written[-1], joins_next = _joined(opened, message.get("content")), False
        else:
            written.append(message)
            joins_next = False
    return written


def _joined(message: Json, content: object) -> Json:
    return message | {"content": as_content(as_parts(message.get("content")) + as_parts(content))}
