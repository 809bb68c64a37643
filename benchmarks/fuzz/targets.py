"""What must hold for any input. Each target raises if it does not.

The first two bytes of an input choose the parser's options and where the rest is cut.
"""

import contextlib
import functools
import itertools
import math
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.fuzz.trees import changed_config
from cotgate.cli.validate import describe_policies
from cotgate.config.source import Source
from cotgate.errors import ConfigError, GatewayError
from cotgate.policy.registry import Registry
from cotgate.protocols.sse import SseSplitter, event_data
from cotgate.runtime.loaded_config import LoadedConfig
from cotgate.testing import random_split
from cotgate.text.marks import LONGEST_MARK
from cotgate.text.tags import ScanOptions, TagScanner, split_thinking
from cotgate_plugins.beliefs import casino
from cotgate_plugins.beliefs.hypotheses import Hypotheses
from cotgate_plugins.beliefs.posterior import MESSAGES, as_lines, read_posterior
from cotgate_plugins.beliefs.tags import NAMES, TagExtractor
from cotgate_plugins.disclosure.blocks import BlockScanner, Grammar
from cotgate_plugins.disclosure.settings import Tags

_BOM = b"\xef\xbb\xbf"
_GRAMMAR = Grammar(Tags())
_NAME_SETS = (["water", "food"], ["1", "2", "10"], ["A", "B"], casino.ORDERINGS)
_HYPOTHESES = [Hypotheses.of(names) for names in _NAME_SETS]
_registry = functools.cache(Registry)


def sse(data: bytes) -> None:
    options, seed, stream = _parts(data)
    limit = 40 if options & 1 else len(stream) + 1
    for pieces in _cuts(stream, seed):
        splitter = SseSplitter(limit)
        try:
            events = [event for piece in pieces for event in splitter.feed(piece)]
        except GatewayError as error:
            assert error.code == "upstream_event_too_large" and len(stream) > limit
            continue
        events.append(splitter.rest())
        assert b"".join(events) == stream, "a byte was lost"
        assert max(map(len, events)) <= limit, "the limit was passed"
        payloads = [payload for payload in map(event_data, events) if payload is not None]
        # event_data does not know which event is the first, so it lets any start with a BOM.
        if _BOM not in stream[1:]:
            assert payloads == _payloads_line_by_line(stream), "the payloads differ"


def _payloads_line_by_line(stream: bytes) -> list[bytes]:
    """The standard's way to read a stream, which shares no code with the splitter."""
    payloads, data = [], []
    for line in [*re.split(rb"\r\n|\n|\r", stream.removeprefix(_BOM)), b""]:
        if line.startswith(b"data:"):
            data.append(line[5:].removeprefix(b" "))
        elif data and not line:
            payloads.append(b"\n".join(data))
            data = []
    return payloads


def think_tags(data: bytes) -> None:
    options, seed, text = _text_parts(data)
    care = ScanOptions(True, bool(options & 4), bool(options & 8)) if options & 2 else None

    def scanned(pieces: Sequence[str]) -> list[tuple[str, str]]:
        scanner, segments, held = TagScanner(opened=bool(options & 1) or None, options=care), [], 0
        for piece in pieces:
            found = scanner.feed(piece)
            segments += found
            held += len(piece) - sum(len(segment.text) for segment in found)
            assert care or held <= LONGEST_MARK, "more than a tag was held back"
        return _runs(segments + scanner.flush())

    assert "".join(run for _, run in _at_every_cut(scanned, text, seed)) == text, "text was lost"
    assert sum(map(len, split_thinking(text))) <= len(text), "text was made up"


def speak_tags(data: bytes) -> None:
    options, seed, text = _text_parts(data)

    def scanned(pieces: Sequence[str]) -> list[tuple[object, str]]:
        scanner = BlockScanner(_GRAMMAR, json=bool(options & 1))
        found = [part for piece in pieces for part in scanner.feed(piece)]
        found += scanner.flush(cut=bool(options & 2))
        return _runs([((part.place, part.tag), part.text) for part in found])

    assert "".join(run for _, run in _at_every_cut(scanned, text, seed)) == text, "text was lost"


def belief_tags(data: bytes) -> None:
    options, seed, text = _text_parts(data)

    def lifted(pieces: Sequence[str]) -> list[str | None]:
        extractor = TagExtractor(awaits_utterance=bool(options & 1))
        said = "".join(map(extractor.feed, pieces)) + extractor.flush(cut=bool(options & 2))
        return [said, *map(extractor.block, NAMES)]

    said, *_ = _at_every_cut(lifted, text, seed)
    remaining = iter(text)
    assert all(character in remaining for character in said), "text was made up or reordered"
    assert "<" in text or said == text, "a reply with no tags was changed"


def posterior(data: bytes) -> None:
    options, _, text = _text_parts(data)
    known = _HYPOTHESES[options % len(_HYPOTHESES)]
    belief = read_posterior(text, known, 0.1)
    if belief.posterior is None:
        assert belief.reason in MESSAGES
        return
    assert belief.reason is None and list(belief.posterior) == known.names
    assert min(belief.posterior.values()) >= 0, "a probability is negative"
    assert math.isclose(sum(belief.posterior.values()), 1), "the sum is not one"
    again = read_posterior(as_lines(belief.posterior), known, 0.1).posterior
    assert again and all(abs(again[name] - p) < 1e-3 for name, p in belief.posterior.items())


def config(data: bytes) -> None:
    with tempfile.NamedTemporaryFile() as file:
        file.write(_parts(data)[2])
        file.flush()
        try:
            describe_policies(LoadedConfig.load(_registry(), Path(file.name)))
        except ConfigError as error:
            assert str(error).startswith(f"{file.name}:"), "the error does not name the file"


def config_values(data: bytes) -> None:
    with contextlib.suppress(ConfigError):
        describe_policies(LoadedConfig.from_source(_registry(), Source(changed_config(data))))


def _parts(data: bytes) -> tuple[int, int, bytes]:
    options, seed = data[:2].ljust(2, b"\0")
    return options, seed, data[2:]


def _text_parts(data: bytes) -> tuple[int, int, str]:
    options, seed, rest = _parts(data)
    return options, seed, rest.decode(errors="ignore")


def _cuts(whole, seed: int) -> list[list]:
    return [[whole], random_split(whole, seed), [whole[i : i + 1] for i in range(len(whole))]]


def _at_every_cut(parse: Callable, text: str, seed: int):
    whole, *others = map(parse, _cuts(text, seed))
    assert all(other == whole for other in others), "the result depends on the cuts"
    return whole


def _runs(parts: Sequence[tuple]) -> list[tuple]:
    grouped = itertools.groupby(parts, lambda part: part[0])
    return [(kind, "".join(text for _, text in run)) for kind, run in grouped]


TARGETS = {
    target.__name__: target
    for target in (sse, think_tags, speak_tags, belief_tags, posterior, config, config_values)
}
