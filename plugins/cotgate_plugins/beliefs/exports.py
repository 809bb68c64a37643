"""Teacher turns in the tagged format, as TRL reads them, for training a student."""

from collections.abc import Iterable, Iterator

from cotgate.plugin import Record, with_instruction
from cotgate.text import Json
from cotgate_plugins.beliefs.settings import NAME
from cotgate_plugins.beliefs.tags import tagged

NEEDS = "a whole reply with a teacher's valid posterior, whose action did not go against it"


def student(records: Iterable[Record]) -> Iterator[Json]:
    """The prompt is what `source: tags` with `instruct: true` will send to the student."""
    for exchange, findings in records:
        turn, reply = findings[NAME].detail, exchange.reply
        whole = reply.first.finish_reason == "stop" and not (reply.clipped or exchange.error)
        taught = findings[NAME].label == "valid" and turn["source"] != "tags"
        if whole and taught and turn["follows"] is not False and reply.first.text.strip():
            action = turn["selected_intent"], turn["selected_content"]
            text = tagged(turn["posterior"], *action, reply.first.text.strip())
            yield {
                "prompt": with_instruction(exchange.request.body["messages"], turn["instruction"]),
                "completion": [{"role": "assistant", "content": text}],
                "instruction": turn["instruction"],
                "exchange_id": exchange.id,
                "source": turn["source"],
            }
