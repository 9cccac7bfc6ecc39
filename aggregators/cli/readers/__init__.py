"""Open a file or a pipe as a header and a series of pieces that can be parsed in parallel."""

import re
from itertools import chain

from aggregators.cli.errors import EmptyFile, Problem
from aggregators.cli.readers.base import CountAbsent
from aggregators.cli.readers.base import Piece as Piece
from aggregators.cli.readers.base import Reader as Reader
from aggregators.cli.readers.base import ReadOptions as ReadOptions
from aggregators.cli.readers.delimited import Delimited
from aggregators.cli.readers.json_records import JsonRecords
from aggregators.cli.readers.parquet import Parquet
from aggregators.cli.readers.source import Source as Source
from aggregators.cli.readers.source import decode
from aggregators.cli.readers.workbook import SIGNATURES, sheet_as_csv

OTHER_FORMATS = {
    b"ARROW1": "a Feather file",
    b"ORC\n": "an ORC file",
    b"Obj\x01": "an Avro file",
    b"\x93NUMPY": "a NumPy array",
    b"\x89HDF": "an HDF5 file",
    b"SQLite format": "an SQLite database",
    b"\x80\x04\x95": "a pickle",
    b"\x80\x05\x95": "a pickle",
}
JSON_START = re.compile(r"\s*(\[\s*)?\{")
TORN_JSON_START = re.compile(r".*\}[ \t]*\n")  # the end of a line, as when a reader joins a log midway


def open_reader(source: Source, options: ReadOptions, count_absent: CountAbsent) -> Reader:
    """Recognise the format by its content, and read as far as the header."""
    rest = source.blocks()
    start = next(rest, b"")
    blocks = chain([start], rest)
    if start.startswith(b"PAR1"):
        return Parquet(source, blocks, options)
    if start.startswith(SIGNATURES):
        texts = sheet_as_csv(b"".join(blocks), source.name, options.sheet, count_absent)
        return Delimited(source, texts, options, count_absent, from_workbook=True)
    for signature, name in OTHER_FORMATS.items():
        if start.startswith(signature):
            raise Problem(f"this is {name}; save it as Parquet or CSV", file=source.name)
    if start.startswith(b"ustar", 257) and start[:257].endswith(b"\0"):
        raise Problem("this is a tar archive; unpack it, and name the folder", file=source.name)
    texts = decode(blocks, options.encoding, source.name, lenient=options.skip_bad_lines)
    text = ""
    for more in texts:
        text += more
        if text.strip() not in ("", "["):
            break
    if not text.strip() or re.fullmatch(r"\s*\[\s*\]\s*", text):
        source.file.close()
        raise EmptyFile("the file is empty", file=source.name)
    is_json = JSON_START.match(text) or (options.skip_bad_lines and TORN_JSON_START.match(text))
    if is_json or {".json", ".jsonl", ".ndjson"} & set(source.suffixes):
        return JsonRecords(source, text, texts, options)
    return Delimited(source, chain([text], texts), options, count_absent)
