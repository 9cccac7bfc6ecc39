"""Objects described by their options: built, shown, compared and checked in one way."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
import math
import numbers
import re
import types
from collections.abc import Callable, Collection, Mapping
from typing import (
    TYPE_CHECKING,
    Any,
    Literal,
    NoReturn,
    Self,
    Union,
    dataclass_transform,
    get_args,
    get_origin,
)

import numpy as np

# These say how rows are read or drawn, not what the result means.
_FREE_TO_DIFFER = ("seed", "columns", "nan_policy")


_IMMUTABLE = {type(None), bool, int, float, str}


def is_ours(cls: type) -> bool:
    """Whether a class is the library's, and not a user's."""
    return cls.__module__.partition(".")[0] == "aggregators"


class FrozenDict(dict[Any, Any]):
    """The value of an option that is a mapping."""

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("options are fixed; make a new aggregator with the ones you want")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


@dataclass_transform(eq_default=False)
class Configurable:
    """A class whose annotated attributes are its constructor's options, as in a dataclass."""

    _classes_defined = 0
    _frozen = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        Configurable._classes_defined += 1
        if "__init__" in vars(cls) and "options" not in vars(cls):
            raise TypeError(
                f"declare the options of {cls.__name__} as attributes, such as `delta: float = 1.0`"
            )
        own = inspect.get_annotations(cls)
        for name in vars(cls).keys() & getattr(cls, "__dataclass_fields__", {}).keys() - own.keys():
            if (
                not name.startswith("_") and name in inspect.signature(cls.__init__).parameters
            ):  # a dataclass would ignore it
                raise TypeError(f"annotate the option {cls.__name__}.{name}, as in `{name}: ... = ...`")
        if own or len(cls.__bases__) > 1:
            dataclasses.dataclass(cls, eq=False, repr=False)
        if "__init__" in vars(cls):
            cls.__init__ = _checking_and_freezing(cls.__init__)  # type: ignore[method-assign]

    if not TYPE_CHECKING:  # to a type checker, this would allow any attribute

        def __setattr__(self, name, value):
            if self._frozen and name in _option_names(type(self)):
                raise AttributeError(
                    f"{type(self).__name__}'s options are fixed, since its rows were counted by them; "
                    f"make a new one with {name}={value!r:.60}"
                )
            object.__setattr__(self, name, value)

        def __delattr__(self, name):
            if name in _option_names(type(self)):
                raise AttributeError(f"{type(self).__name__}'s options are fixed")
            object.__delattr__(self, name)

    def __post_init__(self) -> None:
        # A user's class gets its options in the types that it was given.
        cls: Any = type(self)
        ours, values = is_ours(cls), vars(self)
        for name, value in self.options().items():
            if type(value) not in _IMMUTABLE:
                values[name] = _detached(value) if ours or name == "columns" else _copied(value)
        for name, choices, other_types in _choices(cls):
            if isinstance(values[name], str) or not isinstance(values[name], other_types):
                require_choice(f"{name} of {type(self).__name__}", values[name], choices)
        self._check_options()

    def _check_options(self) -> None:
        """Raise if an option is wrong."""

    def options(self) -> dict[str, Any]:
        """The keywords that build this object again."""
        cls: Any = type(self)
        return {name: vars(self)[name] for name in _option_names(cls)}

    def _but(self, /, **changes: Any) -> Self:
        """A new object with some options changed."""
        return type(self)(**self.options() | changes)

    def _meaning(self) -> dict[str, Any]:
        """The options on which both sides of a merge must agree."""
        return {name: value for name, value in self.options().items() if name not in _FREE_TO_DIFFER}

    def __repr__(self) -> str:
        return self._call()

    def _saved_name(self) -> str:
        """The class and its simple options, without those at their defaults, which later releases add to."""
        cls: type = type(self)
        values = vars(self)
        shown = [
            f"{name}={values[name]!r}"
            for name in _option_names(cls)
            if type(values[name]) in _IMMUTABLE
            and name not in _FREE_TO_DIFFER
            and values[name] != getattr(cls, name, None)
        ]
        return f"{cls.__name__}({', '.join(shown)})"

    def _call(self) -> str:
        """The call that builds this object, without options that have their defaults."""
        shown = []
        for name, value in self.options().items():
            if not hasattr(type(self), name):
                shown.append(_shown(value))
            elif difference(value, getattr(type(self), name)):
                shown.append(f"{name}={_shown(value)}")
        return f"{type(self).__name__}({', '.join(shown)})"


@functools.cache
def _option_names(cls: Any) -> list[str]:
    return [] if cls.__init__ is object.__init__ else list(inspect.signature(cls.__init__).parameters)[1:]


def _checking_and_freezing(constructor: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(constructor)
    def construct(self: Any, *arguments: Any, **options: Any) -> None:
        known = _option_names(self.__class__)
        for name in options:
            if name not in known:
                raise TypeError(f"{type(self).__name__} has no option {name!r}; it takes {', '.join(known)}")
        constructor(self, *arguments, **options)
        self._frozen = True

    return construct


@functools.cache
def _annotations(cls: type) -> dict[str, Any]:
    return inspect.get_annotations(cls, eval_str=True)


@functools.cache
def _choices(cls: type) -> list[tuple[str, list[Any], tuple[type, ...]]]:
    """Each option of ours that is annotated with `Literal` or `bool`: its choices, and any other types."""
    found = []
    for name in _option_names(cls):
        owner = next((each for each in cls.__mro__ if name in inspect.get_annotations(each)), object)
        parts = _alternatives(_annotations(owner)[name]) if is_ours(owner) else []
        literals = [choice for part in parts if get_origin(part) is Literal for choice in get_args(part)]
        literals += [False, True] if bool in parts else []
        if literals:
            others = (get_origin(part) or part for part in parts if part not in (bool, type(None)))
            choices = [*literals, None] if type(None) in parts else literals
            found.append((name, choices, tuple(each for each in others if each is not Literal)))
    return found


def _alternatives(annotation: Any) -> list[Any]:
    """The members of a union. A type variable stands for its bound."""
    annotation = getattr(annotation, "__bound__", annotation)
    if get_origin(annotation) in (Union, types.UnionType):
        return [part for each in get_args(annotation) for part in _alternatives(each)]
    return [annotation]


def _copied(value: Any) -> Any:
    return copy.deepcopy(value) if isinstance(value, list | dict | set) or hasattr(value, "tolist") else value


def _shown(value: Any) -> str:
    return value.__name__ if isinstance(value, types.FunctionType) else repr(value)


def _detached(value: Any) -> Any:
    """A plain copy, so that the caller may go on changing its list, array or dict."""
    if isinstance(value, Mapping):
        return FrozenDict({key: _detached(item) for key, item in value.items()})
    if hasattr(value, "tolist"):
        value = value.tolist()
    elif hasattr(value, "__array__"):
        value = np.asarray(value).tolist()
    return tuple(map(_detached, value)) if isinstance(value, list | tuple | range) else value


def difference(ours: Any, theirs: Any, path: str = "") -> str | None:
    """Name the first way in which two objects' options differ, if there is one."""
    if isinstance(ours, Configurable) and type(ours) is type(theirs):
        ours, theirs = ours._meaning(), theirs._meaning()
    if isinstance(ours, dict) and isinstance(theirs, dict):
        if ours.keys() != theirs.keys():
            return f"{path or 'the options'} has {list(ours)} on one side and {list(theirs)} on the other"
        found = (difference(ours[key], theirs[key], f"{path}.{key}".lstrip(".")) for key in ours)
        return next(filter(None, found), None)
    if ours is theirs or _fingerprint(ours) == _fingerprint(theirs):
        return None
    return f"{path or 'the metric'} is {_shown(ours)} on one side and {_shown(theirs)} on the other"


def _fingerprint(value: Any, depth: int = 0) -> Any:
    """A comparable form. Functions that travelled to a worker and back are new objects with the same code."""
    if depth > 8:  # a recursive function's closure holds the function itself
        return None
    inner = functools.partial(_fingerprint, depth=depth + 1)
    if isinstance(value, tuple | list):
        return list(map(inner, value))
    if isinstance(value, dict):
        return {key: inner(item) for key, item in value.items()}
    for plain in "to_dict", "tolist":  # arrays, tensors and tables, whose == gives no single answer
        if hasattr(type(value), plain):
            return inner(getattr(value, plain)())
    if isinstance(value, types.FunctionType):
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        return inner([value.__code__, value.__defaults__, value.__kwdefaults__, captured])
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_names, inner(value.co_consts)
    if isinstance(value, types.MethodType):
        return inner([value.__func__, value.__self__])
    if isinstance(value, functools.partial):
        return inner([value.func, value.args, value.keywords])
    if isinstance(value, Configurable):
        return type(value), inner(value._meaning())
    if isinstance(value, float) and math.isnan(value):
        return math.nan.hex()
    if (
        inspect.getattr_static(value, "__eq__") is object.__eq__
        and hasattr(value, "__dict__")
        and not isinstance(value, type)
    ):
        return type(value), inner(vars(value))
    return value


def snake_case(name: str) -> str:
    """A class's name as a key or an argument: "roc_curve" for `ROCCurve`, and "d2_log_loss"."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def require_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse an option that is not one of `choices`."""
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def require_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> None:
    """Refuse an option that is not a number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not low <= float(value) <= high:
        raise ValueError(f"{name} must be from {low:g} to {high:g}, not {value!r}")


def require_count(name: str, value: Any, low: int = 1, high: int = 2**62) -> None:
    """Refuse an option that is not a whole number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, int):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not low <= value <= high:
        limit = f"at least {low}" if value < low else f"at most {high:,}"
        raise ValueError(f"{name} must be {limit}, not {value!r}")


def require_base(base: Any) -> None:
    """Refuse a base that gives no increasing logarithm."""
    require_number("base", base)
    if not 1 < base < math.inf:
        raise ValueError(f"base must be above 1, not {base!r}")
