"""Streaming, mergeable evaluation metrics for machine learning."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from aggregators.api import *  # noqa: F403
    from aggregators.storage import from_bytes as from_bytes
    from aggregators.storage import load as load
    from aggregators.storage import load_with_metadata as load_with_metadata
else:
    _STORAGE = ["from_bytes", "load", "load_with_metadata"]

    # Names are imported on first use, so that `aggregators --help` need not wait for NumPy.
    def __getattr__(name: str) -> Any:
        if name == "__all__":
            return [*importlib.import_module("aggregators.api").__all__, *_STORAGE]
        if name[0].isupper() or name in ("report", *_STORAGE):
            home = importlib.import_module("aggregators.storage" if name in _STORAGE else "aggregators.api")
            if hasattr(home, name):
                return globals().setdefault(name, getattr(home, name))
        raise AttributeError(f"module 'aggregators' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__getattr__("__all__")})
