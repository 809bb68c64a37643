import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotgate.errors import GatewayError
from cotgate.protocols.sse import SseSplitter, event_data
from cotgate.testing import random_split

lines = st.text(st.characters(codec="utf-8", exclude_characters="\r\n"), max_size=8).map(str.encode)
payloads = st.lists(st.lists(lines, max_size=3), max_size=5)


def split(pieces, limit=1000):
    splitter = SseSplitter(limit)
    return [event for piece in pieces for event in splitter.feed(piece)], splitter.rest()


@given(payloads, st.sampled_from([b"\n", b"\r\n", b"\r"]), st.integers())
def test_events_survive_any_chunking_and_line_ending(events, newline, seed):
    written = [
        newline.join([b"data: " + line for line in event] or [b": comment"]) + newline * 2
        for event in events
    ]
    found, rest = split(random_split(b"".join(written), seed, longest=20))
    assert (found, rest) == (written, b"")
    assert [event_data(event) for event in found] == [b"\n".join(e) if e else None for e in events]


@given(
    st.lists(st.sampled_from([b"\n", b"\r", b"data:", b"x", b"\xff"])).map(b"".join), st.integers()
)
def test_no_byte_is_lost_or_added(stream, seed):
    found, rest = split(random_split(stream, seed, longest=4))
    assert b"".join(found) + rest == stream


def test_data_is_read_beside_other_fields():
    assert event_data(b"\xef\xbb\xbfdata:{}\nid: 3\nevent: x\n\n") == b"{}"


@pytest.mark.parametrize("pieces", [[b"x" * 8, b"x" * 8], [b"data: 123456789\n\n"]])
def test_oversized_event_is_refused(pieces):
    with pytest.raises(GatewayError, match="sse_event"):
        split(pieces, limit=10)
