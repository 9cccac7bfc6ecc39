"""Naming a class in saved state, and finding it again among the classes already defined."""

import aggregators
from aggregators._util.options import Configurable, is_ours

_LIBRARY = "aggregators"


def name_of(cls: type) -> tuple[str, str]:
    """A module and a name. The library's classes share one module, so that they are free to move."""
    return _LIBRARY if is_ours(cls) else cls.__module__, cls.__qualname__


def find(module: str, name: str) -> type[Configurable]:
    """Look a class up, importing nothing but the library's own modules."""
    if module == _LIBRARY:
        getattr(aggregators, name, None)  # our classes are defined on first use
    # Of two definitions with one name, as from a notebook cell run twice, the later wins.
    by_module = {name_of(cls)[0]: cls for cls in _defined() if cls.__qualname__ == name}
    if module in by_module:
        return by_module[module]
    if module == _LIBRARY:
        raise ValueError(f"the saved state uses {name!r:.80}, which this release lacks; upgrade aggregators")
    # A script is `__main__` when run and has its own name when imported, and modules get renamed.
    by_module.pop(_LIBRARY, None)
    if len(by_module) == 1:
        return by_module.popitem()[1]
    problem = f"is defined only in {' and '.join(by_module)}" if by_module else "is not defined"
    raise ValueError(
        f"the saved state uses the class {name!r:.80} of module {module!r:.80}, which {problem}; "
        "import it before loading"
    )


def _defined() -> tuple[type, ...]:
    """Every class that saved state may name."""
    found = Configurable.__subclasses__()
    for cls in found:
        found += cls.__subclasses__()
    return tuple(found)
