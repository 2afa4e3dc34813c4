"""The installed headers and the manual's snippets, as C and as C++."""

import re
import shutil
import tomllib
from pathlib import Path

import pytest
from support import ROOT
from support.commands import outcome, output_of

import skiff

HERE = Path(__file__).parent
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror", f"-I{skiff.get_include()}"]
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
COMPILERS = {"c": ["gcc", "clang"], "c++": ["g++", "clang++"]}


def compile_commands(*standards):
    """A command for each standard and compiler. Only GCC has to be installed."""
    return [
        pytest.param([name, "-x", language, f"-std={standard}", *STRICT], id=f"{name}-{standard}")
        for standard in standards
        for language in [standard.rstrip("0123456789")]
        for name in COMPILERS[language]
        if "clang" not in name or shutil.which(name)
    ]


@pytest.mark.parametrize("compiler", compile_commands("c99", "c11", "c++17", "c++20"))
def test_the_manuals_snippets_compile_and_run(compiler, tmp_path, monkeypatch):
    page = (ROOT / "docs/reference/c-api.md").read_text("utf-8")
    page = page.replace('"127.0.0.1:7000"', "address").replace('"cuda:0"', '"cpu"')
    source, program, libraries = HERE / "snippets.in", tmp_path / "program", skiff.get_library_dir()
    for number, snippet in enumerate(re.findall(r"(?s)```c\n(.*?)```", page), 1):
        assert f'#include "snippet_{number}.h"' in source.read_text()
        (tmp_path / f"snippet_{number}.h").write_text(snippet)
    linking = ["-pthread", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lskiff"]
    output_of(*compiler, "-O2", f"-I{tmp_path}", source, *linking, "-o", program)
    monkeypatch.setenv("SKIFF_ALLOW_KERNELS", "true")
    monkeypatch.setenv("SKIFF_ALLOW_ALLOCATION", "true")
    assert output_of(program) == f"built with {VERSION}, running with {VERSION}\n"


@pytest.mark.parametrize("compiler", compile_commands("c99", "c++17"))
def test_each_header_compiles_alone(compiler, tmp_path):
    for header in Path(skiff.get_include()).glob("*.h"):
        (tmp_path / header.stem).write_text(f"#include <{header.name}>\n")
    assert output_of(*compiler, "-fsyntax-only", *tmp_path.glob("s[ck]if*")) == ""


def diagnostics(compiler, body):
    source = f"#include <skiff.h>\nvoid use(const void *);\nvoid test(void) {{\n{body}\n}}\n"
    return outcome(*compiler, "-fsyntax-only", "-", input=source).stderr


@pytest.mark.parametrize("compiler", compile_commands("c99"))
def test_c_also_takes_nested_structs_and_lists(compiler):
    call = ".count = {8, 1}, .arguments = (skiff_argument[]){{.offset = 4}, {.value.f32 = 2}}"
    body = f"use(&SKIFF_INIT(skiff_transfer, .call = &SKIFF_INIT(skiff_call, {call})));"
    assert diagnostics(compiler, body) == ""


@pytest.mark.parametrize("compiler", compile_commands("c++17"))
def test_cpp_refuses_what_it_would_get_wrong(compiler):
    nested = "use(&SKIFF_INIT(skiff_transfer, .call = &SKIFF_INIT(skiff_call)));"
    assert "put it in a variable" in diagnostics(compiler, nested)
    for count, refused in (20, False), (21, True):
        fields = "".join(f", .shape[{index}] = 1" for index in range(count))
        said = diagnostics(compiler, f"use(&SKIFF_INIT(skiff_remote_info{fields}));")
        assert "at most 20 fields" in said if refused else said == ""


def test_comparing_versions():
    cases = [(1, 2, 3), (1, 2, 4), (1, 2, 2), (1, 3, 0), (1, 1, 9), (2, 0, 0), (0, 9, 9)]
    lines = ["#include <skiff.h>"]
    for part, number in ("MAJOR", 1), ("MINOR", 2), ("PATCH", 3):
        lines += [f"#undef SKIFF_VERSION_{part}", f"#define SKIFF_VERSION_{part} {number}"]
    for case in cases:
        lines += [f"#if SKIFF_VERSION_AT_LEAST{case}", f"at least {case}", "#endif"]
    output = output_of("gcc", *STRICT, "-E", "-", input="\n".join(lines) + "\n")
    assert re.findall("at least (.*)", output) == [str(case) for case in cases if case <= (1, 2, 3)]
