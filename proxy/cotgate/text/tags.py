"""Finding traces between their delimiters, in text that arrives in pieces."""

import re
from typing import Literal, NamedTuple

from cotgate.text import mentions
from cotgate.text.delimiters import (
    LEADING_FENCE,
    Family,
    is_wording,
    marks_of,
    spelling,
    table_with,
)
from cotgate.text.mentions import JsonStrings, Use
from cotgate.text.trace_block import Block, Close, last_close, real_close

Kind = Literal["text", "reasoning", "tag"]

_FENCE = "```"
_WORD = re.compile(r"\S")
_PARTS = ("reasoning", "text")
# Marks in one piece or one held stretch. Beyond that all is trace, so no text stalls the loop.
_MOST_MARKS = 4096
_REPEATED = 16
# How far a stream is read beyond a closing mark that may be a line of the trace, for another.
_LOOK_AHEAD = 500
_CLOSING_FENCE = re.compile(r"\s*`{3,}(?!\S)")


class Segment(NamedTuple):
    """A stretch of a scanner's input. Its `kind` is `reasoning`, `tag` (a mark) or `text`."""

    kind: Kind
    text: str


class ScanOptions(NamedTuple):
    """Makes a scanner hold text back for as long as it can't tell trace from answer.

    With `hides`, a block of any family counts wherever it stands; else a reply must begin with one
    for later ones to count. With `wary`, no closing mark is taken at its word, since a later one
    may be the real one. `json` says that the answer is JSON, whose strings may hold marks. `own` is
    a further family, and `public` a pair of marks that the model puts around what it says aloud.
    """

    hides: bool = False
    wary: bool = False
    json: bool = False
    own: Family | None = None
    public: tuple[str, ...] = ()


class TagScanner:
    """Splits text that arrives in pieces into trace and answer, at marks such as `<think>`.

    Call `feed` with each piece, and `flush` at the end. Both return segments, each a pair of a
    `kind` (`reasoning`, `tag` or `text`) and a `text`. The segments, joined, are the input.

    `opened` says that the chat template wrote the opening mark; None means that it may have.
    Without `options`, nothing but part of a mark is held back, so only a trace that starts the text
    is found.
    """

    def __init__(self, *, opened: bool | None = False, options: ScanOptions | None = None) -> None:
        self._opened, self._options = opened, options
        self._table = table_with(options.own if options else None)
        self._wary = bool(options and options.wary)
        self._public = options.public if options else ()
        self._strings = JsonStrings() if options and options.json else None
        self._starting = True
        self._block: Block | None = None
        self._family: Family | None = None
        self._pending = self._before = self._field_start = self._answer_start = ""
        self._space: list[str] = []
        self._fenced = self._stray = False
        self._marks_read = 0
        self._found: list[Segment] = []
        self._marks = marks_of(())

    @property
    def in_doubt(self) -> bool:
        """Whether more than part of a mark is held back."""
        return bool(self._block and self._block.held)

    @property
    def holding(self) -> bool:
        """Whether any input has not been returned yet."""
        return bool(self._pending or self._space) or self.in_doubt

    @property
    def settled(self) -> bool:
        """Whether all further input is answer, so that it need not be fed."""
        wrapped = self._family and self._family.wraps
        return not (self._options or self._starting or self._block or wrapped)

    def is_needed_for(self, piece: str) -> bool:
        """False if, with this piece next, all further input is answer and need not be fed."""
        at_start = self._starting and not (self._opened or self._pending or self._options)
        return not (at_start and piece[:1].isalnum())

    def follow(self, thought: str) -> None:
        """Take note of reasoning that the server sent in a field, ahead of the text."""
        if self._starting and (self._field_start or thought.strip()):
            self._opened = False
            self._before = (self._before + thought)[-mentions.BEFORE :]
            self._field_start = (self._field_start + thought).lstrip()[:_REPEATED]

    def feed(self, piece: str) -> list[Segment]:
        """Read the next piece, and return the segments that are now certain."""
        if not self.in_doubt and self._marks_read <= _MOST_MARKS:
            self._marks_read = 0
        self._scan(self._pending + piece, final=False)
        return self._taken()

    def flush(self, *, cut: bool = False, opened: bool | None = False) -> list[Segment]:
        """End the text, and return what was held back. Pass `cut` if it ended at a token limit.

        Where all depends on whether the template opens a trace, `opened` decides. If that is None
        the scanner stays `in_doubt`, and is to be flushed again.
        """
        if cut and self._options and not self._block and self._ends_in_half_a_mark():
            self._emit("text", "".join(self._space))
            self._space.clear()
            self._emit("tag", self._pending)
            self._pending = ""
        self._scan(self._pending, final=True)
        while self._block and self._block.held:
            rest = self._conclude(self._block, cut=cut, opened=opened)
            if rest is None:
                break
            self._scan(rest, final=True)
        return self._taken()

    def _ends_in_half_a_mark(self) -> bool:
        marks = marks_of(self._table.opening_tags + (self._family.wraps if self._family else ()))
        return len(self._pending) > 1 and marks.half_at(self._pending, 0) == 0

    def _taken(self) -> list[Segment]:
        found, self._found = self._found, []
        return found

    def _emit(self, kind: Kind, text: str) -> None:
        if text:
            self._found.append(Segment(kind, text))
        if kind == "text" and not self._answer_start:
            self._answer_start = text.lstrip()[:1]

    def _scan(self, text: str, *, final: bool) -> None:
        position, self._pending = 0, ""
        while position < len(text) or (final and self._space):
            if self._starting:
                position = self._start(text, position, final=final)
                if self._starting:
                    break
                continue
            block = self._block
            found, stop = self._marks.search(text, position, final=final)
            self._pass(text[position:stop])
            position = stop
            if block and block.held_until is not None and block.size >= block.held_until:
                again = self._end_doubt(block)
            elif found is None:
                break
            else:
                after = text[found.end() : found.end() + mentions.AFTER]
                if not (final or self._can_judge(found[0], after)):
                    break
                if (unread := self._read_mark(found[0], after)) is None:
                    position = found.end()
                    continue
                again = unread
            if len(again) <= position:
                position -= len(again)
            else:
                text, position = again + text[position:], 0
        self._pending = text[position:]

    def _end_doubt(self, block: Block) -> str:
        return self._close(block, block.closes[0]) if block.closes else self._give_up(block)

    def _start(self, text: str, position: int, *, final: bool) -> int:
        """Reads the first mark, if there is one, once it is known what the text begins as."""
        word, table = _WORD.search(text, position), self._table
        start = word.start() if word else len(text)
        self._space.append(text[position:start])
        if self._stray or not self._options:
            self._emit("reasoning" if self._opened else "text", self._space.pop())
        begins = self._options and not self._stray
        marks = marks_of((table.opens if begins else table.opening_tags) + self._public[:1])
        first = text[start : start + _REPEATED]
        fence = LEADING_FENCE.match(text, start) if self._may_be_fenced else None
        tags, inside = marks_of(table.opening_tags), fence.end() if fence else start
        if not final and (
            self._says_too_little(first)
            or marks.half_at(text, start) == start
            or (fence and tags.half_at(text, inside) == inside)
        ):
            return start
        space, self._space = "".join(self._space), []
        self._starting, found = False, marks.pattern.match(text, start)
        if found and spelling(found[0]) in table.opened_by:
            self._emit("reasoning" if self._opened else "text", space)
            self._open(found[0], "unsure" if is_wording(found[0]) else "sure")
            return found.end()
        if fence and (fenced := tags.pattern.match(text, inside)):
            # What becomes of the fence depends on whether it ends with the trace.
            self._emit("text", space)
            self._wary = True
            self._open(fenced[0], "unsure", fence[0])
            return fenced.end()
        if self._opened:
            self._enter(Block("sure"))
        else:
            self._enter(self._unmarked(space, first) if self._options and not found else None)
        self._pass(space)
        return start

    @property
    def _may_be_fenced(self) -> bool:
        """Whether a block in a fence would be the reply's own trace, and not an example of one."""
        return bool(self._options) and not (self._stray or self._opened or self._field_start)

    def _says_too_little(self, first: str) -> bool:
        """Whether more text could change what the `first` characters are taken for."""
        if not first or (self._may_be_fenced and _FENCE.startswith(first)):
            return True
        repeating = len(first) < len(self._field_start) and self._field_start.startswith(first)
        return repeating or bool(self._field_start and not mentions.settles_closing(first))

    def _unmarked(self, space: str, first: str) -> Block | None:
        """What text that starts with no mark may be."""
        if self._stray:
            return Block("stray")
        if not self._field_start:
            return Block("template") if self._opened is None else None
        # A server parts the trace at the first closing mark, though that may be a quotation.
        use = mentions.use_of_closing(self._before, (space + first)[:2])
        self._wary |= use < Use.LIKELY or mentions.thinks_on(first)
        if use <= Use.MENTIONED or (len(first) == _REPEATED and first == self._field_start):
            return Block("unsure", before=self._before)
        repeats = first.startswith(self._field_start.rstrip())
        if self._wary or repeats:
            return Block("stray")
        in_line = mentions.is_line_of_text(self._before, space)
        return Block("stray", held_until=_LOOK_AHEAD) if in_line else None

    def _enter(self, block: Block | None) -> None:
        """Go into a block, or into the answer."""
        self._block, table, options = block, self._table, self._options
        marks: tuple[str, ...]
        if block and block.family:
            marks = block.family.closes + (block.family.opens if options else ())
        elif block:
            marks = table.lone_closes + table.opening_tags if options else table.plain_closes
        else:
            family = self._family
            marks = family.wraps if family else ()
            if options and options.hides:
                marks += table.opening_tags
            elif family and (options or family.wraps):
                marks += tuple(mark for mark in family.opens if not is_wording(mark))
        # A model that speaks in blocks may well stop to think in the middle of its code.
        fences = (_FENCE,) if options and marks and (block or not self._public) else ()
        self._marks = marks_of(marks + fences + self._public)

    def _open(self, mark: str, basis: Literal["sure", "unsure", "fenced"], fence: str = "") -> None:
        family = self._table.opened_by[spelling(mark)]
        block = Block(basis, family, before=self._before, fence=fence)
        if basis == "sure":
            self._emit("tag", mark)
        else:
            block.opening, block.held, block.size = mark, [mark], len(mark)
        self._fenced &= basis == "fenced"
        self._before = mark[-mentions.BEFORE :]
        self._enter(block)

    def _pass(self, text: str) -> None:
        """Text that changes nothing about where we are."""
        if not text:
            return
        block = self._block
        if block is None:
            self._emit("text", text)
        elif block.basis == "sure" and not block.closes:
            self._emit("reasoning", text)
        else:
            block.held.append(text)
            block.size += len(text)
        self._before = (self._before + text[-mentions.BEFORE :])[-mentions.BEFORE :]
        if self._strings:
            self._strings.read(text)

    def _can_judge(self, mark: str, after: str) -> bool:
        if self._block and spelling(mark) in self._table.closed_by:
            if self._options:
                return mentions.settles_closing(after)
            return bool(after) or not mentions.may_be_quoted(self._before)
        opens = self._options and spelling(mark) in self._table.opened_by
        return not opens or mentions.settles_opening(self._before, after)

    def _read_mark(self, mark: str, after: str) -> str | None:
        """None once the mark is dealt with. Else it is to be read again, after the text given."""
        self._marks_read += 1
        if self._marks_read > _MOST_MARKS:
            block = self._block
            self._emit("reasoning", "".join([block.fence, *block.held] if block else ()) + mark)
            self._block, self._marks = Block("sure"), marks_of(())
        elif mark == _FENCE:
            if self._block and self._block.basis == "fenced":
                return self._give_up(self._block)
            self._fenced = not self._fenced
            self._pass(mark)
        elif self._block is None:
            self._read_in_answer(mark, after)
        elif spelling(mark) in self._table.closed_by:
            self._read_closing(self._block, mark, after)
        else:
            return self._read_in_block(self._block, mark, after)
        return None

    @property
    def _in_string(self) -> bool:
        return bool(self._strings and self._strings.inside)

    def _read_in_answer(self, mark: str, after: str) -> None:
        use = mentions.use_of_opening(self._before, after) if self._options else Use.SURE
        if self._in_string or use is Use.QUOTED:
            self._pass(mark)
        elif mark.lower() in map(str.lower, self._public):
            self._pass(mark)
            self._answer_start = mark
            self._starting = self._stray = mark.lower() == self._public[1].lower()
            self._opened, self._field_start = False, ""
        elif spelling(mark) not in self._table.opened_by:
            self._emit("tag", mark)
        elif use is Use.MENTIONED or self._is_of_document(mark):
            self._pass(mark)
        else:
            self._open(mark, "fenced" if self._fenced else "sure" if use is Use.SURE else "unsure")

    def _is_of_document(self, mark: str) -> bool:
        """Whether it is an element of an answer in XML, such as <thought id="1">."""
        family = self._table.opened_by[spelling(mark)]
        in_xml = self._answer_start == "<"
        return in_xml and "=" in mark and family.common and family != self._family

    def _read_closing(self, block: Block, mark: str, after: str) -> None:
        family = block.family or self._table.closed_by[spelling(mark)]
        use, block.held_until = mentions.use_of_closing(self._before, after[:2]), None
        if use is Use.QUOTED:
            self._wary = True
            self._pass(mark)
            return
        if family in block.nested:
            block.nested.remove(family)
            use = Use.MENTIONED
        elif not block.family and family.common:
            use = min(use, Use.LIKELY)
        elif not (block.family or after) and use is Use.UNSURE:
            use = Use.MENTIONED
        close = Close(block.size, mark, use, self._fenced or self._in_string)
        doubted = self._wary or block.closes or close.enclosed or use < Use.SURE
        in_line = mentions.is_line_of_text(self._before, after)
        block.closes.append(close)
        self._pass(mark)
        if self._options and (doubted or mentions.thinks_on(after)):
            return
        if self._options and in_line:
            block.held_until = block.size + _LOOK_AHEAD
        else:
            self._close(block, close)

    def _read_in_block(self, block: Block, mark: str, after: str) -> str | None:
        """An opening or a public mark. After a closing mark, it shows that one to be real."""
        use = mentions.use_of_opening(self._before, after)
        family = self._table.opened_by.get(spelling(mark))
        if use > Use.MENTIONED and not (self._fenced or self._in_string or block.nested):
            closes = [close for close in block.closes if not close.enclosed]
            if closes and not family and self._only_space_since(block, closes[-1]):
                return self._close(block, closes[-1])
            if close := last_close(closes, Use.LIKELY):
                return self._close(block, close)
            if self._stray and block.basis == "stray":
                return self._give_up(block)
        if family and use > Use.MENTIONED:
            block.nested.add(family)
        self._pass(mark)
        return None

    def _only_space_since(self, block: Block, close: Close) -> bool:
        gap = block.size - close.start - len(close.mark)
        spaces = len(self._before) - len(self._before.rstrip())
        return close.use > Use.MENTIONED and gap == spaces

    def _close(self, block: Block, close: Close) -> str:
        """The trace ends here. Returns what was held beyond it."""
        held = "".join(block.held)
        end = close.start + len(close.mark)
        # A fence around the trace alone goes with it. One around the answer too is the answer's.
        closing = _CLOSING_FENCE.match(held, end) if block.fence else None
        self._emit("tag" if closing else "text", block.fence)
        self._emit("tag", block.opening)
        self._emit("reasoning", held[len(block.opening) : close.start])
        end = closing.end() if closing else end
        self._emit("tag", held[close.start : end])
        self._family = block.family or self._table.closed_by[spelling(close.mark)]
        self._resume(close.mark, fenced=False)
        return held[end:]

    def _give_up(self, block: Block) -> str:
        """It was no trace. Returns what was held, to be read as answer."""
        self._emit("text", block.fence + block.opening)
        fenced = block.basis == "fenced" or bool(block.fence)
        self._resume(block.before + block.opening, fenced=fenced)
        return "".join(block.held)[len(block.opening) :]

    def _resume(self, before: str, *, fenced: bool) -> None:
        self._before, self._fenced = before[-mentions.BEFORE :], fenced
        self._strings = self._strings and JsonStrings()
        self._enter(None)

    def _conclude(self, block: Block, *, cut: bool, opened: bool | None) -> str | None:
        """Decide on a block that the text ended in. Returns the rest, or None if it can't."""
        # A lone fence in a trace encloses nothing, but only a whole text shows it to be alone.
        balanced = cut or not (self._fenced or self._in_string)
        closes = [
            close._replace(use=Use.MENTIONED) if close.enclosed and balanced else close
            for close in block.closes
        ]
        is_trace: bool | None = block.basis == "sure" or bool(last_close(closes, Use.UNSURE))
        if not is_trace and block.basis == "template":
            is_trace = opened if cut or closes else False
        elif not is_trace and block.basis != "stray":
            is_trace = cut or bool(closes)
        if is_trace is None:
            return None
        if not is_trace:
            return self._give_up(block)
        if close := real_close(closes, cut=cut):
            return self._close(block, close)
        self._emit("tag", block.fence + block.opening)
        self._emit("reasoning", "".join(block.held)[len(block.opening) :])
        self._block = Block("sure")
        return ""


def split_thinking(text: str, *, opened: bool | None = None, cut: bool = False) -> tuple[str, str]:
    """The trace and the answer in a finished text, without the marks between them.

    The text may have both marks, either one, or none. `opened` says whether the chat template wrote
    the opening mark, if that is known. Pass `cut` if the text ended at a token limit.
    """
    table = table_with(None)
    if not (opened or marks_of(table.opens + table.lone_closes).pattern.search(text)):
        return "", text
    scanner = TagScanner(opened=opened, options=ScanOptions(wary=True))
    segments = scanner.feed(text) + scanner.flush(cut=cut)
    reasoning, answer = ("".join(s.text for s in segments if s.kind == kind) for kind in _PARTS)
    return reasoning, answer
