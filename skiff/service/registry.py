"""Finds a module's public functions, and checks arguments and results by their annotations."""

import importlib.util
import inspect
import sys
import types
import typing
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skiff.service.wire import MAX_VALUES, Absent

_PLAIN = (bool, int, float, str, bytes, types.NoneType)


class Kind(NamedTuple):
    """One type that an annotation allows. For an array, `element` is the type of its elements."""

    type: type
    element: Any = np.generic

    def __str__(self) -> str:
        if self.type is not np.ndarray:
            return "None" if self.type is types.NoneType else self.type.__name__
        return "array" if self.element is np.generic else f"{self.element.__name__} array"

    def allows(self, value: object) -> bool:
        """Returns whether the value is of this kind."""
        if isinstance(value, np.ndarray):
            return self.type is np.ndarray and np.issubdtype(value.dtype, self.element)
        return type(value) is self.type


class Type(tuple[Kind, ...]):
    """All the kinds that an annotation allows."""

    def __init__(self, _kinds: Iterable[Kind]) -> None:
        self._plain = {kind.type for kind in self} - {np.ndarray}

    def __str__(self) -> str:
        return " | ".join(map(str, self))

    def checked(self, value: Any, what: str) -> Any:
        """Returns the value as an allowed kind, or raises a TypeError that names it as `what`."""
        if type(value) in self._plain:
            return value
        if isinstance(value, np.generic) and not isinstance(value, np.timedelta64 | np.datetime64):
            value = value.item()
        for kind in self:
            if kind.allows(value):
                return value
        if type(value) is int and Kind(float) in self:
            return float(value)
        given = f"{value.dtype} array" if isinstance(value, np.ndarray) else type(value).__name__
        raise TypeError(f"{what} must be {self}, not {given}")


def _choices(annotation: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return typing.get_args(annotation) if is_union else (annotation,)


def _array_of(element: Any) -> Kind:
    element = typing.get_origin(element) or element
    is_dtype = isinstance(element, type) and issubclass(element, np.generic)
    return Kind(np.ndarray, element if is_dtype else np.generic)


def _kinds_of(annotation: Any) -> list[Kind]:
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if annotation in _PLAIN:
        return [Kind(annotation)]
    if origin is np.ndarray:
        arguments = typing.get_args(arguments[-1]) if arguments else ()
    elif origin is not NDArray:
        raise TypeError(
            f"{inspect.formatannotation(annotation)} cannot travel; use NumPy arrays, int, float, "
            "bool, str, bytes or None"
        )
    return [*map(_array_of, _choices(arguments[0] if arguments else None))]


def _type_of(annotation: Any) -> Type:
    return Type([kind for choice in _choices(annotation) for kind in _kinds_of(choice)])


class Published:
    """A function, with the types of its parameters and its results."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self.function = name, function
        self.parameters = list(inspect.signature(function).parameters.values())
        hints = typing.get_type_hints(function)
        for each in self.parameters:
            if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                raise TypeError(f"{each} takes any number of arguments; name each one")
            if each.name == "timeout":
                raise TypeError("callers give their deadline as `timeout`; rename that parameter")
        if missing := [n for n in [*(p.name for p in self.parameters), "return"] if n not in hints]:
            raise TypeError(f"annotate {', '.join(missing)}, or start its name with an underscore")
        if inspect.iscoroutinefunction(function) or len(self.parameters) > MAX_VALUES:
            raise TypeError(f"it must be a plain function, of at most {MAX_VALUES} parameters")
        self.types = [_type_of(hints[each.name]) for each in self.parameters]
        returned = hints["return"]
        self.gives_tuple = typing.get_origin(returned) is tuple
        self.results = [
            *map(_type_of, typing.get_args(returned) if self.gives_tuple else [returned])
        ]

    def __str__(self) -> str:
        parameters = (
            f"{each.name}: {kind}" + ("" if each.default is each.empty else f" = {each.default!r}")
            for each, kind in zip(self.parameters, self.types, strict=True)
        )
        results = ", ".join(map(str, self.results))
        results = f"({results})" if self.gives_tuple else results
        return f"{self.name}({', '.join(parameters)}) -> {results}"

    def bind(self, values: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """Checks a call's values, and returns them as positional and keyword arguments."""
        if len(values) > len(self.parameters):
            raise TypeError(f"{len(values)} arguments are too many for {self}")
        positional, named = [], {}
        for at, each in enumerate(self.parameters):
            if at < len(values) and values[at] is not Absent:
                value = self.types[at].checked(values[at], f"{self.name}'s {each.name}")
            elif (value := each.default) is each.empty:
                raise TypeError(f"{self} needs {each.name}")
            if each.kind == each.KEYWORD_ONLY:
                named[each.name] = value
            else:
                positional.append(value)
        return positional, named

    def checked_results(self, returned: Any) -> list[Any]:
        """Checks what the function has returned, and returns it as a reply's values."""
        if not self.gives_tuple:
            return [self.results[0].checked(returned, "its result")]
        if not isinstance(returned, tuple) or len(returned) != len(self.results):
            raise TypeError(f"its result must be a tuple of {len(self.results)}")
        pairs = enumerate(zip(self.results, returned, strict=True))
        return [kind.checked(value, f"its result {at}") for at, (kind, value) in pairs]


def import_module(given: str) -> types.ModuleType:
    """Imports a file that ends in .py, or a dotted name, which may be in the working folder."""
    if not given.endswith(".py"):
        sys.path.append(str(Path.cwd()))
        return importlib.import_module(given)
    path = Path(given).resolve(strict=True)
    sys.path.append(str(path.parent))
    spec = importlib.util.spec_from_file_location(f"skiff_service_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _public_functions(module: types.ModuleType) -> dict[str, Any]:
    if hasattr(module, "__all__"):
        return {name: getattr(module, name) for name in module.__all__}
    return {
        name: each
        for name, each in vars(module).items()
        if not name.startswith("_")
        and inspect.isfunction(inspect.unwrap(each) if callable(each) else each)
        and each.__module__ == module.__name__
    }


def publish(modules: Sequence[str]) -> dict[str, Published]:
    """Returns the modules' functions by name. Any fault raises a ValueError with its module."""
    published: dict[str, Published] = {}
    for given in modules:
        subject = given
        try:
            if not (functions := _public_functions(import_module(given))):
                raise ValueError("it has no public function")
            for name, function in functions.items():
                subject = f"{given}: {name}"
                if name in published:
                    raise ValueError("an earlier module has a function of that name")
                published[name] = Published(name, function)
        except (Exception, SystemExit) as error:
            raise ValueError(f"{subject}: {type(error).__name__}: {error}") from error
    return published


def survey(*modules: str) -> tuple[str, list[str]]:
    """Returns what is wrong with the modules, if anything, and their functions' signatures."""
    try:
        return "", [*map(str, publish(modules).values())]
    except ValueError as error:
        return str(error), []
