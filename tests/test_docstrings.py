"""The Python reference is made from docstrings, so every public name needs one."""

import importlib
import inspect
import pkgutil

import pytest

import skiff.service

SERVICE_MODULES = [
    each.name for each in pkgutil.iter_modules(skiff.service.__path__, "skiff.service.")
]


def is_ours(thing):
    return getattr(thing, "__module__", "").partition(".")[0] == "skiff"


def public_names(module):
    if hasattr(module, "__all__"):
        return module.__all__
    return [
        name
        for name, each in vars(module).items()
        if not name.startswith("_") and getattr(each, "__module__", "") == module.__name__
    ]


def members_without_docstring(kind):
    for base in filter(is_ours, kind.__mro__):
        fields = {*getattr(base, "_fields", ()), *getattr(base, "__dataclass_fields__", ())}
        for name, member in vars(base).items():
            is_described = inspect.isroutine(member) or inspect.isdatadescriptor(member)
            if is_described and name[0] != "_" and name not in fields:
                yield from [] if getattr(base, name).__doc__ else [name]


@pytest.mark.parametrize(
    "name", ["skiff", "skiff.daemon", "skiff.dask", "skiff.service", *SERVICE_MODULES]
)
def test_every_public_name_has_a_docstring(name):
    if name == "skiff.dask":
        pytest.importorskip("distributed")
    module = importlib.import_module(name)
    missing = [] if module.__doc__ else [name]
    for each in public_names(module):
        thing = getattr(module, each)
        if callable(thing) and not thing.__doc__:
            missing.append(each)
        if inspect.isclass(thing):
            missing += [f"{each}.{member}" for member in members_without_docstring(thing)]
    assert missing == []
