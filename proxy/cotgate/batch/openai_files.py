"""The lines of OpenAI's batch files, as ordinary rows."""

from cotgate.batch.rows import BadRow, BatchRow
from cotgate.text.jsontext import Json, object_at, objects_in

_ENVELOPE = ("custom_id", "method", "url", "body", "response", "error", "id")


def unwrap(row: BatchRow) -> BatchRow | BadRow:
    """Input lines give `messages` and `request`; output lines `batch_reply` or `batch_error`.

    Both give `id`. Other rows are returned as they are.
    """
    line = row.values
    body, response = object_at(line, "body"), object_at(line, "response")
    if "custom_id" not in line or not (body or response or line.get("error")):
        return row
    values = {name: value for name, value in line.items() if name not in _ENVELOPE}
    values["id"] = line["custom_id"]
    if body:
        if "messages" not in body:
            return BadRow(row.place, f"it is a request to {line.get('url')}, not a chat completion")
        values["messages"] = body["messages"]
        values["request"] = {name: value for name, value in body.items() if name != "messages"}
    if response or line.get("error"):
        values |= _outcome(line, object_at(response, "body"))
    return BatchRow(row.place, values, {name: line[name] for name in _ENVELOPE if name in line})


def _outcome(line: Json, completion: Json) -> Json:
    if objects_in(completion.get("choices")):
        return {"batch_reply": completion}
    error = object_at(line, "error") or object_at(completion, "error")
    return {"batch_error": str(error.get("message") or "there is no chat completion in it")}
