"""Bytes from a file or a pipe, then text, then runs of whole lines."""

import codecs
import io
import lzma
import os
import re
import select
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from aggregators.cli.errors import Problem

BLOCK_BYTES = 2 << 20
LONGEST_ROW = 16 << 20
PIPE_WAIT = 0.05  # seconds for which a pipe's small reads are gathered into one block
CODECS = {
    "gzip": b"\x1f\x8b",
    "bz2": rb"BZh\d1AY",
    "zstd": rb"\(\xb5/\xfd",
    "lz4": b'\x04"M\x18',
    "xz": b"\xfd7zXZ",
}
# Snappy, Deflate and Brotli have no signature, so the names that Spark and others give the files must tell.
OTHER_CODECS = {
    ".snappy": "Snappy",
    ".sz": "Snappy",
    ".deflate": "Deflate",
    ".zz": "Deflate",
    ".br": "Brotli",
    ".lzo": "LZO",
    ".lzma": "LZMA",
    ".lz": "lzip",
    ".lz4": "Hadoop's LZ4",
    ".z": "compress",
    ".7z": "7-Zip",
    ".rar": "RAR",
}


class Source:
    """One input: a path, or `-` for standard input."""

    def __init__(self, path: str) -> None:
        self.name = "standard input" if path == "-" else path
        self.suffixes = Path(path.lower()).suffixes
        self.codec: str | None = None  # known once the first block is read
        # Unbuffered, so that rows are seen as they arrive and a blocked read holds no lock at exit.
        self.file = io.FileIO(0, closefd=False) if path == "-" else io.FileIO(path)
        self.is_pipe = not self.file.seekable()
        self.is_stream = self.is_pipe or path == "-"  # also `- < file`, which has no name to know it by
        self.size = os.fstat(self.file.fileno()).st_size
        self.share_read = 0.0

    def blocks(self) -> Iterator[bytes]:
        """The content, decompressed if it starts as a compressed stream does."""
        stored = self._stored_blocks()
        try:
            start = next(stored, b"")
            self.codec = next((name for name, mark in CODECS.items() if re.match(mark, start)), None)
            blocks: Iterator[bytes] = chain([start], stored)
            if self.codec:
                stream = _unpacked(io.BufferedReader(_Joined(blocks)), self.codec)
                blocks = iter(partial(stream.read, BLOCK_BYTES), b"")
            elif start[:4] not in (b"", b"PAR1") and (other := OTHER_CODECS.get("".join(self.suffixes[-1:]))):
                remedy = "unpack it, or write it with gzip, bzip2, xz or Zstandard"
                raise Problem(f"{other} compression is not supported; {remedy}", file=self.name)
            yield from filter(None, blocks)
        except (OSError, EOFError, lzma.LZMAError) as error:
            raise Problem(f"cannot be read to its end ({error}); copy it again", file=self.name) from None

    def _stored_blocks(self) -> Iterator[bytes]:
        read = self._read_pipe if self.is_pipe and os.name == "posix" else self.file.read
        while block := read(BLOCK_BYTES):
            if self.size and not self.is_pipe:
                self.share_read = self.file.tell() / self.size
            yield block

    def _read_pipe(self, size: int) -> bytes:
        block = bytearray(self.file.read(size))
        deadline = time.monotonic() + PIPE_WAIT
        while block and len(block) < size and (wait := deadline - time.monotonic()) > 0:
            if not select.select([self.file], [], [], wait)[0] or not (more := self.file.read(1 << 16)):
                break
            block += more
        return bytes(block)


def _unpacked(file: io.BufferedReader, codec: str) -> Any:
    return lzma.LZMAFile(file) if codec == "xz" else pa.input_stream(file, codec)


class _Joined(io.RawIOBase):
    """Blocks as a file, since a pipe cannot be rewound once its start has been looked at."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._current = blocks, io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if size := self._current.readinto(buffer):
            return size
        self._current = io.BytesIO(next(self._blocks, b""))
        return self._current.readinto(buffer)


def decode(blocks: Iterable[bytes], encoding: str, file: str, lenient: bool = False) -> Iterator[str]:
    """Text with every kind of line end as `\\n`, and without a byte-order mark.

    If `lenient`, bytes that are not text become U+FFFD, as when a line is torn inside a character.
    """
    errors = "replace" if lenient else "strict"
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), translate=True)
    for block in chain(blocks, [b""]):
        try:
            yield decoder.decode(block, final=not block).removeprefix("\ufeff")
        except UnicodeError as error:
            # Hand on the good text first, so that whoever counts lines can say where this is.
            if isinstance(error, UnicodeDecodeError):
                good = error.object[: error.start].decode(encoding, "replace")
                yield good.replace("\r\n", "\n").replace("\r", "\n")
            raise NotText(file, encoding) from None


class NotText(Problem):
    def __init__(self, file: str, encoding: str, line: int = 1) -> None:
        self.encoding = encoding
        text = f"this is not {encoding} text; name its encoding, such as --encoding cp1252 or utf-16"
        super().__init__(text, file=file, place=f"line {line}")


def whole_rows(
    texts: Iterable[str], file: str, line: int = 1, end_of_rows: Callable[[str], int] | None = None
) -> Iterator[tuple[int, str, bool]]:
    """Regroup text into runs of whole rows: the first line's number, the text, and if it lacked its end."""
    rest = ""
    try:
        for text in chain(texts, [None]):
            rest += "\n" * bool(rest) if text is None else text
            if end := end_of_rows(rest) if end_of_rows else rest.rfind("\n") + 1:
                rows, rest = rest[:end], rest[end:]
                yield line, rows, text is None
                line += rows.count("\n")
            if len(rest) > LONGEST_ROW:
                break
    except NotText as error:
        raise NotText(file, error.encoding, line + rest.count("\n")) from None
    if rest:
        cause = 'a quote (") is never closed; close or remove it'
        if "\n" not in rest:
            cause = f"the row is longer than the limit of {LONGEST_ROW >> 20} MiB; are line ends missing?"
        raise Problem(cause, file=file, place=f"line {line}")
