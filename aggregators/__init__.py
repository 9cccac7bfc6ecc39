"""Streaming, mergeable evaluation metrics for machine learning."""

import importlib
import os
import re
from typing import Any

__version__ = "0.2.0"

# A name's module is imported when the name is first used, so that a program pays only for its own metrics.
with open(os.path.join(os.path.dirname(__file__), "__init__.pyi"), encoding="utf-8") as _stub:
    _MODULES = {name: module for module, name in re.findall(r"from (\S+) import \(?\s*(\w+)", _stub.read())}

__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'aggregators' has no attribute {name!r}")
    return globals().setdefault(name, getattr(importlib.import_module(_MODULES[name]), name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
