"""Open a file or a pipe as a header and a series of pieces that can be parsed in parallel."""

import re
from collections.abc import Callable, Sequence
from itertools import chain

from aggregators.cli.errors import EmptyFile, Problem
from aggregators.cli.readers.base import Piece as Piece
from aggregators.cli.readers.base import Reader as Reader
from aggregators.cli.readers.delimited import Delimited
from aggregators.cli.readers.jsonlines import JsonLines
from aggregators.cli.readers.parquet import Parquet
from aggregators.cli.readers.source import Source as Source
from aggregators.cli.readers.source import decode


def open_reader(source: Source, encoding: str, missing: Callable[[Sequence[str]], int]) -> Reader:
    """Read as far as the header: the first row for which `missing` counts no wanted column as absent."""
    blocks = source.blocks()
    start = next(blocks, b"")
    if start.startswith(b"PAR1"):
        return Parquet(source, chain([start], blocks))
    if start.startswith(b"PK\x03\x04"):
        remedy = "save a workbook as CSV, unpack an archive, or give a saved state to merge"
        raise Problem(f"this is a zip file; {remedy}", file=source.name)
    if start.startswith(b"ARROW1"):
        raise Problem("this is a Feather file; save it as Parquet", file=source.name)
    texts = decode(chain([start], blocks), encoding, source.name)
    text = ""
    for more in texts:
        text += more
        if more.strip():
            break
    else:
        source.file.close()
        raise EmptyFile("the file is empty", file=source.name)
    if re.match(r"\s*\[\s*(\{|$)", text):
        raise Problem("this is a JSON array; make it JSON Lines, as `jq -c '.[]'` does", file=source.name)
    if text.lstrip().startswith("{") or {".jsonl", ".ndjson"} & set(source.suffixes):
        return JsonLines(source, chain([text], texts))
    return Delimited(source, chain([text], texts), missing)
