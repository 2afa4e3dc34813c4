"""Checks that the Cython source keeps to its layers. docs/architecture.md explains the rules.

Usage: check_layers.py [ROOT]
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import networkx

ENGINE = "core pipeline link window initiator target progress batch submit api connection chain"
SCIF = "common base memory core direct remote api"
FORWARDERS = ["pyx/includes", "forwarder/engine", "forwarder/dispatch"]


def under(parent: str, names: str) -> list[str]:
    return [f"{parent}/{name}" for name in names.split()]


# Lowest first. A folder may use itself and those before it in its row.
STACKS = [
    [
        "pyx/includes",
        "pyx/base",
        "pyx/memory",
        "pyx/fused",
        *under("pyx/engine", ENGINE),
        "pyx/group",
        "pyx/service",
    ],
    ["pyx/includes", "pyx/binding"],
    ["pyx/includes", "transports"],
    [*FORWARDERS, *under("forwarder/scif", f"abi request {SCIF}")],
    [*FORWARDERS, *under("forwarder/scif", "abi request common gateway")],
    [*FORWARDERS, *under("forwarder/opencl", "protocol common server")],
    [*FORWARDERS, *under("forwarder/opencl", "protocol common client/core client/api")],
]
MAX_CYCLE = 12
UPCALLS = Path("pyx/engine/core/upcalls.pxd")

CIMPORT = re.compile(r"^(?:from|cimport) ((?:pyx|transports|forwarder)[\w.]*)", re.MULTILINE)
CALL = re.compile(r"(?<![.\w])(\w+)\(")
PUBLIC = re.compile(r"^cdef public [^(\n]*?(\w+)\(", re.MULTILINE)
COMMENT_OR_STRING = re.compile(r'"""[\s\S]*?"""|"(?:\\.|[^"\\\n])*"|#.*')


def code_of(path: Path) -> str:
    """Its text without comments and strings, with each line where it was."""
    return COMMENT_OR_STRING.sub(lambda found: "\n" * found[0].count("\n"), path.read_text("utf-8"))


def import_graph(sources: dict[Path, str]) -> "networkx.DiGraph[Path]":
    """A module is a .pyx file with its .pxd file."""
    return networkx.DiGraph(
        (path.with_suffix(""), Path(*name.split(".")))
        for path, code in sources.items()
        for name in CIMPORT.findall(code)
    )


def may_use(module: Path, used: Path) -> bool:
    return any(
        module.is_relative_to(folder) and any(map(used.is_relative_to, stack[: level + 1]))
        for stack in STACKS
        for level, folder in enumerate(stack)
    )


def layer_faults(sources: dict[Path, str]) -> Iterator[str]:
    graph = import_graph(sources)
    for module, used in sorted(graph.edges):
        if not may_use(module, used):
            yield f"{module}: it cimports {used}, which is not below it"
    for cycle in networkx.strongly_connected_components(graph):
        if len(cycle) > MAX_CYCLE:
            names = ", ".join(sorted(map(str, cycle)))
            yield f"a cycle of cimports holds more than {MAX_CYCLE} modules: {names}"


def hidden_calls(sources: dict[Path, str]) -> Iterator[str]:
    """A public function can be declared anywhere, or come from skiff.h, and so needs no cimport."""
    library = {
        path: code for path, code in sources.items() if any(map(path.is_relative_to, STACKS[0][1:]))
    }
    upcalls = set(CALL.findall(library.get(UPCALLS, "")))
    definers = {name: path for path, code in library.items() for name in PUBLIC.findall(code)}
    for path, code in library.items():
        for name in sorted(set(CALL.findall(code)) & definers.keys() - upcalls):
            if not may_use(path, definers[name]):
                yield f"{path}: it calls {name} of {definers[name]}, which is not below it"


def part_owners(sources: dict[Path, str]) -> dict[str, Path]:
    """For each field of Endpoint, the folder that declares its type, or else core."""
    core = Path("pyx/engine/core")
    declarers = {
        name: path.parent
        for path, code in sources.items()
        if path.name == "state.pxi"
        for name in re.findall(r"^cdef struct (\w+):", code, re.MULTILINE)
    }
    _, _, rest = sources.get(core / "types.pxd", "").partition("cdef struct Endpoint:\n")
    fields = re.findall(
        r"^    (?:const )?(\w+)\** (\w+)", rest.partition("\ncdef ")[0], re.MULTILINE
    )
    return {field: declarers.get(kind, core) for kind, field in fields}


def foreign_writes(sources: dict[Path, str]) -> Iterator[str]:
    owners = part_owners(sources)
    field = r"\b(?:ep|endpoint)\.(\w+)\b(?![\w.]*\blistener\.)[\w.]*"
    writes = re.compile(
        rf"{field}(?=(?:, [\w.\[\]]+)* (?:[-+|&]|//)?= )"
        rf"|\b(?:atomic_(?!get)|queue_|memset|memcpy|strcpy|snprintf)\w*\(&?[\w.]*?{field}(?=[,)])"
    )
    for path, code in sources.items():
        for found in writes.finditer(code) if path.parts[0] == "pyx" else ():
            owner = owners.get(found[1] or found[2])
            if owner not in (None, path.parent) and not path.is_relative_to("pyx/binding"):
                line = code.count("\n", 0, found.start()) + 1
                yield f"{path}:{line}: only {owner} may write this part of the endpoint"


def faults(root: Path) -> list[str]:
    sources = {
        path.relative_to(root): code_of(path)
        for folder in ("pyx", "transports", "forwarder")
        for path in sorted((root / folder).rglob("*.p[xy][xdi]"))
    }
    return [*layer_faults(sources), *hidden_calls(sources), *foreign_writes(sources)]


def main(root: str = ".") -> int:
    found = faults(Path(root))
    print(*found, sep="\n", end="\n" if found else "")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
