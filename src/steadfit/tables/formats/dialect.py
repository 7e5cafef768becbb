"""Finds what separates the cells of a text file, by trying each separator on its first rows."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from steadfit._base.errors import InputError
from steadfit.tables.formats.limits import MAX_CELL_LENGTH, MAX_COLUMNS, check_width, long_cell
from steadfit.tables.layout import HEAD_ROWS, count_wanted, find_header
from steadfit.tables.sheet import Header, Reading

#: Stands for any run of spaces and tabs.
SPACES = " "
# Occurs in no text, and so stands for a single column.
_NONE = "\x1f"
# In order of preference, since a file of semicolons may have as many decimal commas.
_SEPARATORS = ("\t", ";", "|", ",", SPACES, _NONE)
_SPACED = re.compile(r"\d  +[-.\d]")  # Two numbers, which belong in two cells.
_COMMENT = re.compile(r"\s*+(?:#(?!\d)|$)")


class Layout(NamedTuple):
    """How a text file is cut."""

    separator: str
    header: Header
    header_lines: int  # The lines above the body: more than the header's rows if cells wrap.
    sample: list[list[str]]  # The body's first rows.


def records(text: str, separator: str, name: str) -> Iterator[tuple[list[str], int]]:
    """Each row's cells, and the number of lines read so far."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
    lines: Iterator[str] = io.StringIO(text)
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip(" \n") + "\n" * (line[-1] == "\n") for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        yield from ((cells, reader.line_num) for cells in reader)
    except csv.Error:
        raise long_cell(name) from None


def find_layout(head: str, name: str, wanted: Sequence[str], reading: Reading) -> Layout:
    """The separator under which the wanted names show, and the most rows are equally wide."""
    if not head.strip("".join(_SEPARATORS) + '\n"'):
        raise InputError(f"{name} is empty.")
    comments = list(takewhile(_COMMENT.match, io.StringIO(head)))
    if reading.header:
        comments = comments[: reading.header - 1]
    rest = head[sum(map(len, comments)) :]
    options, errors = [], []
    for separator in _SEPARATORS:
        if separator in rest or separator == _NONE:
            try:
                layout = _try(separator, comments, rest, name, wanted, reading)
            except InputError as error:
                errors.append(error)
                continue
            if layout and (merit := _merit(layout, wanted)):
                options.append((merit, layout))
    # A table that is too wide must not pass for a single column.
    if errors and not any(any(merit[:2]) for merit, _ in options):
        raise errors[0]
    if not options:
        raise InputError(f"There are no rows of data in {name}.")
    return max(options, key=lambda option: option[0])[1]


def _try(
    separator: str,
    comments: list[str],
    rest: str,
    name: str,
    wanted: Sequence[str],
    reading: Reading,
) -> Layout | None:
    """The layout under one separator, or None if that makes no table."""
    cut = list(islice(records(rest, separator, name), HEAD_ROWS))
    rows: list[list[str]] = [[] for _ in comments] + [cells for cells, _ in cut]
    ends = [*range(len(comments) + 1), *(len(comments) + end for _, end in cut)]
    widths = sorted(len(cells) for cells in rows if cells)
    if separator == SPACES and widths and widths[-1] > MAX_COLUMNS:
        return None  # Prose in a cell.
    check_width(widths[len(widths) // 2] if widths else 0, name)
    header = find_header(rows, wanted, reading)
    if header is None:
        return None
    check_width(len(header.names), name)
    if reading.header is None:
        header = _from_comments(header, comments[-HEAD_ROWS:], len(comments), separator, wanted)
    body = [cells for cells in rows[header.row :] if cells]
    if separator in ("\t", SPACES) and _has_row_names(header, body):
        header = header._replace(names=["", *header.names], labels=None)
    above = rows[header.row - 1] if header.row else []
    if header.is_absent and len(header.names) == 2 and len(above) == 1 and separator in ", ":
        return None  # One named column, of cells such as 1,5 or 12 kg.
    return Layout(separator, header, ends[header.row], rows[header.row :])


def _from_comments(
    header: Header, comments: list[str], last_row: int, separator: str, wanted: Sequence[str]
) -> Header:
    """The names in a comment such as "# x y", if the table has none or lacks the wanted ones."""
    best = count_wanted(header.names, wanted) - header.is_absent
    is_next = True  # Whether only blanks and units stand between the comment and the data.
    for line in reversed(comments):
        line = line.lstrip("# ") if separator == SPACES else line
        names = next(records(line[:MAX_CELL_LENGTH], separator, ""), ([], 0))[0]
        labels = [[cell, cell.lstrip("# ")] for cell in names]
        hits = count_wanted([bare for _, bare in labels], wanted)
        fits = len(names) == len(header.names) > 1
        is_likely = len(set(names)) == len(names) and not any(" " in bare for _, bare in labels)
        if fits and hits > best and (hits or (is_next and is_likely)):
            start = header.row if header.is_absent else last_row
            header, best = Header(names, start, labels, is_evident=True), hits
        is_next = is_next and (fits or not line.strip("# \n"))
    return header


def _has_row_names(header: Header, body: list[list[str]]) -> bool:
    """Whether each row starts with a name of its own, above which R writes nothing."""
    width = len(header.names) + 1
    is_wider = all(len(cells) == width and cells[-1] for cells in body)
    return width > 2 and is_wider and len({cells[0] for cells in body}) == len(body) > 0


def _merit(layout: Layout, wanted: Sequence[str]) -> tuple[int, bool, bool, int] | None:
    """How well a separator does, or None if it is ruled out."""
    header, body = layout.header, [cells for cells in layout.sample if any(cells)]
    width = len(header.names)
    if width < 2 and layout.separator != _NONE:
        return None
    agreeing = sum(len(cells) == width for cells in body) if width > 1 else 0
    is_table = width > 1 and 2 * agreeing >= len(body)
    if layout.separator == SPACES:  # Spaces also stand inside cells, so they are the last resort.
        if not is_table or re.search(r"[,;|]", "".join(header.names)):
            return None
        agreeing = 0
    elif 2 * sum(any(map(_SPACED.search, cells)) for cells in body) > len(body):
        is_table = False
    hits = 0 if header.is_absent else count_wanted(header.words, wanted)
    return hits, is_table, header.is_evident and width > 1, agreeing
