"""From the names on the command line to the files to read."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from aggregators.cli.errors import Problem
from aggregators.cli.names import natural

TABLE_LOGS = ("_delta_log", ".hoodie")  # such folders also hold the files of deleted and replaced rows


def input_files(names: Sequence[str]) -> list[str]:
    """The files, with each folder's parts in its place."""
    paths = [path for name in names for path in _files(name)]
    if len({os.path.realpath(path) for path in paths}) < len(paths):
        raise Problem("a file is named twice, so its rows would count twice; name it once")
    return paths


def _files(name: str) -> list[str]:
    if name != "-" and not os.access(name, os.R_OK):
        raise Problem("no such file, or no right to read it", file=name)
    if name == "-" or not os.path.isdir(name):
        return [name]
    if parts := sorted(_parts(Path(name)), key=natural):
        return parts
    raise Problem("this folder has no files to read", file=name)


def _parts(folder: Path) -> Iterator[str]:
    """As Spark reads a folder: every file below it, but for those like `_SUCCESS` and `.part-0.crc`."""
    for path in folder.iterdir():
        if path.name in TABLE_LOGS:
            raise Problem("this is a Delta or Hudi table; export its rows as Parquet", file=str(folder))
        # Excel keeps a file `~$name` beside a workbook that is open.
        if not path.name.startswith(("_", ".", "~$")) or "=" in path.name:
            yield from _parts(path) if path.is_dir() else [str(path)]


def partition_columns(path: str) -> dict[str, str | None]:
    """The columns that a file's folders give it, as `country=DE/` does."""
    folders = [name for name in Path(path).parent.parts if "=" in name]
    if not folders:
        return {}
    import pyarrow as pa
    from pyarrow import dataset

    schema = pa.schema({unquote(name.partition("=")[0]): pa.string() for name in folders})
    try:
        condition = dataset.HivePartitioning(schema).parse("/".join([*folders, "file"]))
    except pa.ArrowInvalid as error:
        raise Problem(f"its folders' names cannot be read as columns ({error})", file=path) from None
    return dict.fromkeys(schema.names) | dict(dataset.get_partition_keys(condition))


def title(names: Sequence[str]) -> str:
    first = "Standard input" if names[0] == "-" else os.path.basename(os.path.abspath(names[0]))
    return first if len(names) == 1 else f"{first} and {len(names) - 1} more"
