"""Zeroing the unused middle of SQLite's table pages.

`secure_delete` zeroes a row where it is when it is deleted. But when SQLite moves rows between
pages, their old bytes can stay in the gap between a page's cell pointers and its cells. No SQL
clears that short of a VACUUM, which stops all writes for as long as the whole file takes to copy.
The layout is that of https://www.sqlite.org/fileformat2.html#b_tree_pages.
"""

import os
import struct

_TABLE_LEAF = 13
# Its kind, its first free block (skipped), its number of cells, and where the cells begin.
_HEADER = struct.Struct(">BxxHHx")
# An overflow or free-list page begins with a page number, which below this is no leaf's header.
MOST_PAGES = _TABLE_LEAF << 24
# Never closed: closing any descriptor of a file drops all of SQLite's locks on it in this process.
_descriptors: dict[tuple[int, int], int] = {}


def zero_gaps(path: str, page_size: int, pages: range) -> None:
    """Pages count from 0. It changes no byte that SQLite reads.

    The caller must hold the write lock, with an empty log, so that nothing else writes the file.
    """
    file, changed = _descriptor(path), False
    data = os.pread(file, len(pages) * page_size, pages.start * page_size)
    for page in range(0, len(data), page_size):
        kind, cells, cells_start = _HEADER.unpack_from(data, page)
        start, end = page + _HEADER.size + 2 * cells, page + (cells_start or 65536)
        is_gap = kind == _TABLE_LEAF and start < end <= page + page_size
        if is_gap and data[start:end] != (zeros := bytes(end - start)):
            os.pwrite(file, zeros, pages.start * page_size + start)
            changed = True
    if changed:
        os.fsync(file)


def _descriptor(path: str) -> int:
    status = os.stat(path)  # noqa: PTH116 - the rest is done by descriptor too
    if (identity := (status.st_dev, status.st_ino)) not in _descriptors:
        _descriptors[identity] = os.open(path, os.O_RDWR)
    return _descriptors[identity]
