"""Compiles Skiff's own declarations of CUDA's driver API against NVIDIA's cuda.h. Needs no GPU."""

import os
import re
import shlex
import subprocess

import pytest
from support import ROOT
from support.compiler import cuda_headers

DECLARATIONS = (ROOT / "pyx/memory/cuda/api.pxd").read_text()
LOADER = (ROOT / "pyx/memory/cuda/api.pyx").read_text()
# Each of Skiff's structs: NVIDIA's name for it, and for its fields in order.
STRUCTS = {
    "IpcHandle": ("CUipcMemHandle", "reserved"),
    "MemoryAccess": ("CUmemAccessDesc", "location.type location.id flags"),
    "KernelNode": (
        "CUDA_KERNEL_NODE_PARAMS_v1",
        "func gridDimX gridDimY gridDimZ blockDimX blockDimY blockDimZ sharedMemBytes "
        "kernelParams extra",
    ),
}
PRELUDE = """
// Without this, macros would turn a name such as cuGraphAddKernelNode into a later version's.
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>
#include <cstddef>
#include <type_traits>
using namespace std;

// A pointer to one of these may stand for any address or handle.
template <class T> constexpr bool is_untyped = is_void_v<T>;
template <> constexpr bool is_untyped<char> = true;
template <> constexpr bool is_untyped<unsigned char> = true;

// Whether the two are passed alike, and point to things of the same size.
template <class Ours, class Theirs> constexpr bool alike() {
    using Target = remove_cv_t<remove_pointer_t<Ours>>;
    if constexpr (sizeof(Ours) != sizeof(Theirs) || is_class_v<Ours> != is_class_v<Theirs> ||
                  is_floating_point_v<Ours> != is_floating_point_v<Theirs>)
        return false;
    else if constexpr (!is_pointer_v<Ours>)
        return !is_pointer_v<Theirs>;
    else if constexpr (is_untyped<Target>)
        return is_pointer_v<Theirs> || is_same_v<Theirs, CUdeviceptr>;
    else if constexpr (is_pointer_v<Theirs>)
        return alike<Target, remove_cv_t<remove_pointer_t<Theirs>>>();
    else
        return false;
}

template <class... Ours, class... Theirs>
constexpr bool same_call(int (*)(Ours...), CUresult (*)(Theirs...)) {
    if constexpr (sizeof...(Ours) == sizeof...(Theirs))
        return (alike<Ours, Theirs>() && ...);
    else
        return false;
}
"""


@pytest.fixture(scope="module")
def include():
    return cuda_headers() or pytest.skip("needs cuda.h; install nvidia-cuda-runtime-cu12")


def checks(declarations):
    """Yields C++ that asserts each constant, struct and function of the .pxd."""
    text = re.sub(r"#.*| noexcept nogil", "", declarations)
    for name, value in re.findall(r"^    (CU\w+) = (\w+)", text, re.MULTILINE):
        yield f'static_assert({name} == {value}, "wrong {name}");'
    structs = dict(re.findall(r"^cdef struct (\w+):\n((?:(?: .*)?\n)+)", text, re.MULTILINE))
    functions = re.findall(r"int \(\*(\w+)\)(\([^)]*\))", structs.pop("Cuda"))
    for name, body in structs.items():
        theirs, their_fields = STRUCTS[name]
        yield f"struct {name} {{ {';'.join(body.strip().splitlines())}; }};"
        yield f'static_assert(sizeof({name}) == sizeof({theirs}), "wrong {name}");'
        fields = re.findall(r"(\w+)(?:\[\w+\])? *(?:,|$)", body, re.MULTILINE)
        for ours, field in zip(fields, their_fields.split(), strict=True):
            same = f"offsetof({name}, {ours}) == offsetof({theirs}, {field})"
            same += f" && sizeof({name}::{ours}) == sizeof({theirs}::{field})"
            yield f'static_assert({same}, "wrong {name}");'
    symbols = dict(re.findall(r'&api\.(\w+),\s+"(\w+)"', LOADER))
    assert symbols.keys() == dict(functions).keys()
    for name, parameters in functions:
        same = f"same_call((int (*){parameters}) nullptr, {symbols[name]})"
        yield f'static_assert({same}, "wrong {name}");'


def compile_checks(declarations, include):
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    return subprocess.run(
        [*compiler, "-std=c++17", "-fsyntax-only", f"-I{include}", "-xc++", "-"],
        input="\n".join([PRELUDE, *checks(declarations)]),
        capture_output=True,
        text=True,
    )


def test_the_declarations_match_cuda_h(include):
    result = compile_checks(DECLARATIONS, include)
    assert result.returncode == 0, result.stderr


def test_a_wrong_declaration_is_found(include):
    mistakes = {
        "CUDA_ERROR_NOT_READY": ("NOT_READY = 600", "NOT_READY = 601"),
        "KernelNode": ("unsigned shared_bytes\n", "size_t shared_bytes\n"),
        "Init": ("(*Init)(unsigned", "(*Init)(int extra, unsigned"),
        "DeviceTotalMem": ("(*DeviceTotalMem)(size_t*", "(*DeviceTotalMem)(unsigned*"),
    }
    declarations = DECLARATIONS
    for right, wrong in mistakes.values():
        declarations = declarations.replace(right, wrong)
    errors = compile_checks(declarations, include).stderr
    assert set(re.findall(r"wrong (\w+)", errors)) >= mistakes.keys()
