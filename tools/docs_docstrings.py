"""A Griffe extension that gives the stub of skiff._core the compiled module's docstrings.

The stub has the types and the extension has the text, and the Python reference needs both.
"""

import copy
from types import WrapperDescriptorType
from typing import Any

import griffe

from skiff import _core


def copy_docstrings(stub: griffe.Object, compiled: object) -> None:
    for name, member in stub.members.items():
        if isinstance(member, griffe.Object) and hasattr(compiled, name):
            value = getattr(compiled, name)
            # A slot such as __getitem__ has CPython's text, which says nothing about Skiff.
            if value and value.__doc__ and not isinstance(value, WrapperDescriptorType):
                member.docstring = griffe.Docstring(value.__doc__, parent=member, parser="google")
            if isinstance(member, griffe.Class):
                # Each class has its own text for a method that the stub declares in a base.
                for key, inherited in member.inherited_members.items():
                    member.set_member(key, copy.copy(inherited.final_target))
                copy_docstrings(member, value)


class CompiledDocstrings(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **kwargs: Any) -> None:
        if pkg.name == "skiff":
            copy_docstrings(pkg["_core"], _core)
