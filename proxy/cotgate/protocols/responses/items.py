"""The Responses protocol's items, and the frames that build them."""

from typing import NamedTuple

from cotgate.protocols.responses.calls import tool_called
from cotgate.text.jsontext import Json, objects_in

ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class PartKind(NamedTuple):
    """`events` and `frames` are the stems of the frame types for its text and for itself."""

    holder: str
    events: str
    frames: str
    field: str = "text"


PARTS = {
    "output_text": PartKind("content", "response.output_text", "response.content_part"),
    "refusal": PartKind("content", "response.refusal", "response.content_part", "refusal"),
    "reasoning_text": PartKind("content", "response.reasoning_text", "response.content_part"),
    "summary_text": PartKind(
        "summary", "response.reasoning_summary_text", "response.reasoning_summary_part"
    ),
}
PART_OF_EVENTS = {kind.events: name for name, kind in PARTS.items()}
ARGUMENTS = "response.function_call_arguments"
CUSTOM_INPUT = "response.custom_tool_call_input"


def is_from_events(item: Json) -> bool:
    """Whether events stand for it. Any other item is the work of a provider's own tool."""
    return item.get("type") in ("message", "reasoning") or tool_called(item) is not None


def parts_of(item: Json) -> list[Json]:
    parts = objects_in(item.get("summary")) + objects_in(item.get("content"))
    return [part for part in parts if part.get("type") in PARTS]


def part_text(part: Json) -> str:
    return str(part.get(PARTS[part["type"]].field) or "")


def reasoning_text(item: Json) -> str:
    """The raw trace if the item has it, else its summary."""
    raw = [part for part in parts_of(item) if part["type"] == "reasoning_text"]
    return "".join(map(part_text, raw)) or "\n\n".join(map(part_text, parts_of(item)))


def as_detail(item: Json) -> Json:
    """What of a reasoning item must come back, as one of a chat message's `reasoning_details`."""
    detail = {"type": "reasoning.text", "id": item.get("id"), "protocol": "responses"}
    if data := item.get("encrypted_content"):
        return detail | {"type": "reasoning.encrypted", "data": data}
    return detail


def is_own_detail(detail: Json) -> bool:
    return detail.get("protocol") == "responses"
