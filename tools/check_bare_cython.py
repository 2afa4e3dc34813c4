"""Finds module-level code in Cython that is linked without its module initialisation.

There `cdef int x = 5` compiles without a warning and leaves x at 0.
Usage: check_bare_cython.py FILE_OR_FOLDER...
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from Cython.Compiler import ExprNodes, Nodes
from Cython.Compiler.TreeFragment import parse_from_strings

DECLARATIONS = (
    Nodes.CDefExternNode,
    Nodes.CEnumDefNode,
    Nodes.CFuncDefNode,
    Nodes.CImportStatNode,
    Nodes.CStructOrUnionDefNode,
    Nodes.CTypeDefNode,
    Nodes.FromCImportStatNode,
    Nodes.FusedTypeNode,
    Nodes.PassStatNode,
)


def is_literal_constant(definition: Any, declarator: Any) -> bool:
    """A `cdef const` number is the one initialiser that reaches the C compiler."""
    return (
        getattr(definition.base_type, "is_const", False)
        and isinstance(declarator, Nodes.CNameDeclaratorNode)
        and isinstance(declarator.default, ExprNodes.IntNode | ExprNodes.FloatNode)
    )


def has_initialiser(declarator: Any) -> bool:
    while not isinstance(declarator, Nodes.CNameDeclaratorNode):
        declarator = declarator.base
    return declarator.default is not None


def faults(node: Any) -> Iterator[tuple[int, str]]:
    if isinstance(node, Nodes.StatListNode):
        for statement in node.stats:
            yield from faults(statement)
    elif isinstance(node, Nodes.CVarDefNode):
        for declarator in node.declarators:
            if has_initialiser(declarator) and not is_literal_constant(node, declarator):
                yield node.pos[1], "this variable stays 0; use an enum, or set it in a function"
    elif not isinstance(node, DECLARATIONS):
        yield node.pos[1], "this statement never runs; move it into a function"


def check(path: Path) -> list[str]:
    # Included files are checked on their own.
    source = re.sub(r"(?m)^include .*", "", path.read_text("utf-8"))
    module = parse_from_strings(path.stem, source)
    return [f"{path}:{line}: {problem}" for line, problem in faults(module.body)]


def sources(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(file for file in path.rglob("*") if file.suffix in (".pyx", ".pxd", ".pxi"))
    return [path]


def main(arguments: list[str]) -> int:
    problems = [line for name in arguments for file in sources(Path(name)) for line in check(file)]
    for problem in problems:
        print(problem)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
