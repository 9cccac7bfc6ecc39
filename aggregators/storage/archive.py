"""The container: an uncompressed npz file of a JSON header and one flat array per dtype."""

import functools
import io
import json
import re
import struct
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from aggregators._util.arrays import Array
from aggregators._util.threads import helper_thread

FORMAT = "aggregators"
VERSION = 2
HEADER = "header.json"
_CODES = "?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"
DTYPES = {np.dtype(code).name: np.dtype(f"<{code}") for code in _CODES}

_ZIP_MAGIC = b"PK\x03\x04"
_END_MAGIC, _END_RECORD_BYTES = b"PK\x05\x06", 22
_NAME_LENGTH_OFFSET = 26  # in a member's local header, followed by the extra field's length
_CHUNK_BYTES = 1 << 21
# NumPy's own reader compiles this text as Python, which is a fifth of the time to load a small state.
_FLAT_NPY_HEADER = re.compile(
    rb"\x93NUMPY\x01\x00..\{'descr': '(...)', 'fortran_order': False, 'shape': \((\d{1,20}),\), \} *\n",
    re.DOTALL,
)


def write(file: BinaryIO, header: Mapping[str, Any], arrays: Mapping[str, Sequence[Array]]) -> None:
    """Write `header`, and for each dtype's name its arrays end to end."""
    text = json.dumps({"format": FORMAT, "version": VERSION, **header}, separators=(",", ":"))
    # A bare ZipInfo has a fixed date, so equal states give equal bytes.
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), text)
        for name, parts in arrays.items():
            dtype, length = DTYPES[name], sum(part.size for part in parts)
            size = length * dtype.itemsize
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=size > 1 << 30) as member:
                member.write(_npy_header(dtype.str, length))
                for part in parts:
                    member.write(np.ascontiguousarray(part, dtype).ravel().view(np.uint8).data)


@functools.lru_cache(maxsize=4096)
def _npy_header(dtype: str, length: int) -> bytes:
    header = io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": dtype, "fortran_order": False, "shape": (length,)})
    return header.getvalue()


def read(file: BinaryIO) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the header and the flat array of each dtype, with sizes and checksums verified."""
    members = _list_members(file)
    if HEADER not in members:
        raise ValueError(f"not a saved aggregator: the archive has no {HEADER}")
    header = _parse_header(_read_member(file, members.pop(HEADER)))
    arrays = {}
    for filename, member in members.items():
        name = filename.removesuffix(".npy")
        if name not in DTYPES:
            raise damaged(f"it has the unknown member {filename!r:.60}")
        arrays[name] = _parse_array(_read_member(file, member), name)
    return header, arrays


def damaged(reason: str) -> ValueError:
    """The error for data that is ours, but not as it was written."""
    return ValueError(f"the saved state is damaged: {reason}")


def falsely_sized(reason: str) -> ValueError:
    """The error for a stated size that the data doesn't bear out."""
    return ValueError(f"the saved state is falsely sized: {reason}")


def too_deep() -> ValueError:
    """The error for nesting that saving would have refused."""
    return ValueError("the saved state is nested too deeply")


def _list_members(file: BinaryIO) -> dict[str, zipfile.ZipInfo]:
    if not _ZIP_MAGIC.startswith(file.read(len(_ZIP_MAGIC))):
        raise ValueError("not a saved aggregator: the data is not an npz archive")
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        if not _ends_as_archive(file):
            raise ValueError("the saved state is truncated: the end of the archive is missing") from None
        raise damaged(f"its list of members is unreadable ({error})") from error
    # zipfile skips whatever surrounds an archive, so of states joined end to end it would read just one.
    joined = min((member.header_offset for member in members), default=0) > 0
    if any(member.filename == HEADER for member in members) and (joined or not _ends_as_archive(file)):
        raise damaged("other data comes before or after it; load each saved state apart, then merge them")
    return {member.filename: member for member in members}


def _ends_as_archive(file: BinaryIO) -> bool:
    file.seek(max(0, file.seek(0, io.SEEK_END) - _END_RECORD_BYTES))
    return file.read(len(_END_MAGIC)) == _END_MAGIC


def _read_member(file: BinaryIO, member: zipfile.ZipInfo) -> Array:
    """Read straight into an array, which zipfile can't: its own reader takes twice as long."""
    name, size = member.filename, member.file_size
    if member.compress_type != zipfile.ZIP_STORED:
        raise damaged(f"{name} is compressed")
    end = file.seek(0, io.SEEK_END)
    if not 0 <= member.header_offset <= end - _NAME_LENGTH_OFFSET - 4:
        raise damaged(f"{name} lies outside the archive")
    file.seek(member.header_offset + _NAME_LENGTH_OFFSET)
    start = file.seek(sum(struct.unpack("<HH", file.read(4))), io.SEEK_CUR)
    if size > end - start:
        raise falsely_sized(f"{name} claims {size} bytes of an archive of {end}")
    content = np.empty(size, np.uint8)
    if _fill_and_checksum(file, content) != member.CRC:
        raise damaged(f"the checksum of {name} doesn't match")
    return content


def _fill_and_checksum(file: Any, content: Array) -> int:
    """Fill `content` and return its CRC-32, summing each chunk while the next one is read."""
    if content.size <= _CHUNK_BYTES:
        file.readinto(content)
        return zlib.crc32(content.data)
    chunks = [content[at : at + _CHUNK_BYTES].data for at in range(0, content.size, _CHUNK_BYTES)]
    checksum = 0
    with helper_thread() as map_aside:
        for chunk, _ in zip(chunks, map_aside(file.readinto, chunks), strict=True):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def _parse_header(content: Array) -> dict[str, Any]:
    try:
        header = json.loads(content.tobytes())
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        raise damaged(f"{HEADER} is not JSON ({error})") from error
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise ValueError(f"not a saved aggregator: {HEADER} describes another format")
    version = header.get("version")
    if type(version) is not int or version < 1:
        raise damaged("it has no format version")
    if version > VERSION:
        raise ValueError(
            f"the saved state has the newer format version {version}, "
            f"and this release reads up to {VERSION}; upgrade aggregators"
        )
    return header


def _parse_array(content: Array, name: str) -> Array:
    dtype, head = DTYPES[name], _FLAT_NPY_HEADER.match(content[:256].tobytes())
    if not head or head[1] != dtype.str.encode():
        raise damaged(f"{name}.npy is not a flat array of {name}")
    length, values = int(head[2]), content[head.end() :]
    if length * dtype.itemsize != values.size:
        raise falsely_sized(f"{name}.npy claims {length} values in {values.size} bytes")
    if name == "bool" and values.max(initial=0) > 1:
        raise damaged("bool.npy holds values other than 0 and 1")
    return values.view(dtype)
