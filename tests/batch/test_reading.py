"""Files as people save them give the rows of a clean one."""

import csv
import io
import json

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cotgate import BadRow, BatchFile, BatchRow, Columns, csv_cell
from cotgate.errors import ConfigError

COLUMNS = Columns(("question", "messages"), ("expected",))
ROWS = [
    {"question": "Où est le café, s'il vous plaît?", "expected": "là"},
    {"question": 'Say "two".\nThen stop.', "expected": "2"},
]
TABLE = [list(ROWS[0]), *(list(row.values()) for row in ROWS)]
CELLS = (
    st.text(st.sampled_from(list("ab1 ,;\t|\"'\né中😀#")), min_size=1).map(str.strip).filter(bool)
)


def delimited(table=TABLE, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(table)
    return text.getvalue()


CSV, LINES = delimited(), "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("batch")

    def read_one(name, content, **options):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        rows = BatchFile(folder / name, COLUMNS, **options)
        return [row.values if isinstance(row, BatchRow) else row for row in rows]

    return read_one


SAVED = {
    "clean.csv": CSV,
    "semicolons.csv": "sep=;\n" + delimited(delimiter=";"),
    "tabs.txt": delimited(delimiter="\t"),
    "crlf.CSV": CSV.replace("\n", "\r\n"),
    "cr.csv": CSV.replace("\n", "\r"),
    "bom.csv": delimited(quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "utf16.csv": delimited(delimiter="\t").encode("utf-16"),
    "utf16-unmarked.csv": CSV.encode("utf-16-le"),
    "utf16-big-endian.csv": ("\ufeff" + CSV).encode("utf-16-be"),
    "utf32.csv": CSV.encode("utf-32"),
    "titles.csv": "Question\n# Exported today\n\n" + CSV + ",\n  \n",
    "header-case.csv": CSV.replace("question,expected", "QUESTION , Expected"),
    "joined.csv": delimited([TABLE[0], TABLE[1], TABLE[0], TABLE[2]]),
    "fenced.csv": f"```csv\n{CSV}```\n",
    "clean.jsonl": LINES,
    "utf16.jsonl": LINES.encode("utf-16"),
    "lines.json": "// exported\n" + LINES.replace("question", "Question"),
    "array.jsonl": json.dumps(ROWS, indent=2),
    "bom.json": json.dumps(ROWS).encode("utf-8-sig"),
    "wrapped.json": json.dumps({"tags": [{"a": 1}], "data": ROWS}),
    "indented.jsonl": "\n".join(json.dumps(row, indent=2) for row in ROWS),
}


@pytest.mark.parametrize("name", SAVED)
def test_saved_form_gives_the_clean_rows(read, name):
    assert read(name, SAVED[name]) == ROWS


@pytest.mark.parametrize(
    ("encoding", "question"),
    [
        ("cp1252", "Wie groß ist die Tür? Sie kostet 5 € – oder?"),
        ("cp1252", "Janet’s ducks lay 16 eggs"),
        ("cp1250", "Ile jabłek zostało Małgosi?"),
        ("cp1251", "Сколько яблок осталось у Маши после обеда?"),
        ("gb18030", "小明有三个苹果，他又买了两个，现在一共有多少个苹果？"),
        ("cp932", "りんごが三つあります。二つ買うと、全部でいくつになりますか。"),
    ],
)
def test_code_page_is_refused_with_its_line_and_read_once_named(read, encoding, question):
    content = "question\n" + "Plain ASCII, for a long while?\n" * 3000 + question
    with pytest.raises(ConfigError, match=r"line 3002 is not valid UTF-8.*--encoding cp1252"):
        read("late.csv", content.encode(encoding))
    rows = read("late.csv", content.encode(encoding), encoding=encoding)
    assert rows[-1] == {"question": question}


@pytest.mark.parametrize("name", ["windows.jsonl", "windows.json"])
def test_no_row_is_given_from_a_file_that_will_be_refused(tmp_path, name):
    lines = '{"question": "Plain"}\n{"question": "Où?"}'
    (tmp_path / name).write_bytes(lines.encode("cp1252"))
    with pytest.raises(ConfigError, match="line 2 is not valid UTF-8"):
        next(iter(BatchFile(tmp_path / name, COLUMNS)))


@pytest.mark.parametrize("encoding", ["cp1252", "mac_roman"])
def test_named_encoding_is_used(read, encoding):
    assert read("named.csv", CSV.encode(encoding), encoding=encoding) == ROWS


@settings(max_examples=60)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_any_cells_survive_any_separator(read, cells, separator):
    rows = [dict(zip(TABLE[0], row, strict=True)) for row in cells]
    assert read("any.csv", delimited([TABLE[0], *cells], delimiter=separator)) == rows
    assert read("any.json", json.dumps(rows, ensure_ascii=False)) == rows


@settings(max_examples=100)
@given(
    st.sampled_from(sorted(SAVED)), st.integers(0, 150), st.integers(0, 9), st.binary(max_size=6)
)
def test_damaged_file_gives_rows_or_one_line(read, name, at, cut, junk):
    content = SAVED[name] if isinstance(SAVED[name], bytes) else SAVED[name].encode()
    try:
        read(name, content[:at] + junk + content[at + cut :])
    except ConfigError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize(
    ("name", "line", "problem"),
    [
        ("bad.csv", b"one, two,3", "3 cells and the header has 2"),
        ("bad.csv", b'"never closed,3', "quote is not closed"),
        ("bad.csv", b"caf\xe9,3", "not in the file's encoding"),
        ("bad.csv", b"Total,12.5", "totals"),
        ("bad.csv", b"Why?,#DIV/0!", "spreadsheet error"),
        ("bad.jsonl", b'{"question": "cut', "not valid JSON"),
        ("bad.jsonl", b"[1]", "not a JSON object"),
        ("bad.jsonl", b"[" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_row_is_named_and_the_rest_go_on(read, name, line, problem):
    head, tail = (CSV if name.endswith("csv") else "\n" + LINES).encode().split(b"\n", 1)
    bad, *rest = read(name, b"\n".join([head, line, tail]), encoding="utf-8")
    assert (bad.place, rest) == ("line 2", ROWS)
    assert problem in bad.problem


def test_single_column_keeps_its_commas(read):
    assert read("one.csv", "question\nOne, two; three?") == [{"question": "One, two; three?"}]


def test_unquoted_tsv_keeps_a_leading_quotation(read):
    rows = read("q.tsv", 'question\texpected\n"Fine" she said\tyes\n')
    assert rows == [{"question": '"Fine" she said', "expected": "yes"}]


def test_workbook_is_found_behind_notes_and_read_as_shown(read):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Read me"])
    sheet = book.create_sheet()
    for row in (["Title"], [], [None, "Question", "Expected"], [None, "a", 0.1 + 0.2, "remark"]):
        sheet.append(row)
    sheet.append([None, "b", 0.25])
    sheet["C5"].number_format = "0%"
    book.save(content)
    expected = [{"question": "a", "expected": "0.3"}, {"question": "b", "expected": "25%"}]
    assert read("book.xlsx", content.getvalue()) == expected


def test_batch_input_gives_messages_and_the_rest_of_the_request(read):
    messages = [{"role": "user", "content": "Hi"}]
    chat = {"custom_id": "a", "url": "/v1/chat/completions", "body": {"messages": messages, "n": 1}}
    other = {"custom_id": "b", "url": "/v1/embeddings", "body": {"input": "Hi"}}
    assert read("batch.jsonl", f"{json.dumps(chat)}\n{json.dumps(other)}") == [
        {"id": "a", "messages": messages, "request": {"n": 1}},
        BadRow("line 2", "it is a request to /v1/embeddings, not a chat completion"),
    ]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "it is empty"),
        ("a.csv", "text,label\nx,y", 'a column named "question" or "messages"'),
        ("a.csv", "question,Question\nx,y", 'two columns are named "question"'),
        ("a.json", '[{"question": "a"}, {"quest', "not valid JSON after item 1"),
        ("a.xlsx", b"PK\x03\x04 cut short", "damaged"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "Save it as plain xlsx"),
    ],
)
def test_unreadable_file_names_the_cause(read, name, content, cause):
    with pytest.raises(ConfigError, match=cause):
        read(name, content)


@given(st.text(st.sampled_from(list('=+-@＝;\t\r\n "a1\0\ud83d'))))
def test_no_written_cell_starts_a_formula_even_if_split_at_semicolons(text):
    cell = csv_cell(text)
    cell.encode()
    for part in cell.replace("\n", ";").replace("\t", ";").split(";"):
        assert not part.lstrip(' "').startswith(tuple("=+-@＝")) or float(cell) < 0


def test_ordinary_cells_are_written_as_they_are():
    assert [csv_cell(v) for v in (-1.5, "a - b", None, "=1+1")] == ["-1.5", "a - b", "", "'=1+1"]
