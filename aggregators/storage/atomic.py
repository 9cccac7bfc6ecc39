"""Replacing a file so that a crash at any moment leaves the old content or the new."""

import contextlib
import io
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a new file, which takes the place of `path` once it is whole and on disk.

    A pipe or a device cannot be replaced, and is written to instead.
    """
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as stream:
            yield (whole := io.BytesIO())  # a zip file needs true positions, which /dev/null does not give
            stream.write(whole.getvalue())
        return
    target = Path(path).resolve()  # write through a symbolic link, as `open` does
    draft = target.with_name(f".{target.name[:40]}.{uuid.uuid4().hex}.tmp")
    try:
        file = draft.open("xb")
    except OSError as error:
        error.filename = os.fspath(path)  # the caller never heard of the draft
        raise
    try:
        with file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    _sync_directory(target.parent)


def _sync_directory(directory: Path) -> None:
    """Make a rename survive a power cut, where the system can: Windows and some network mounts cannot."""
    with contextlib.suppress(OSError):  # the file is already replaced, so the save has not failed
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
