"""What `import skiff` loads; linking by pkg-config and CMake, as installed and after a move."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from itertools import permutations
from pathlib import Path

import pytest
from support import PATIENCE
from support.roles import Target

import skiff

ROOT = Path(__file__).parents[1]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
CLIENT = ROOT / "tests/c/print_transport.c"


def shell(script, folder=None):
    result = subprocess.run(script, shell=True, cwd=folder, timeout=5 * PATIENCE, **PIPES)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


@pytest.fixture(autouse=True)
def tools(monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    monkeypatch.setenv("CFLAGS", "-Wall -Wextra -Werror")
    for name in ("LD_LIBRARY_PATH", "PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH", "MAKEFLAGS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(params=["installed", "moved"])
def prefix(request, tmp_path, monkeypatch):
    """The folder that the builds are given, as $PREFIX."""
    folder = installed = Path(skiff.get_library_dir()).parent
    if request.param == "moved":
        folder = tmp_path / "another place"
        for part in ("include", "lib"):
            shutil.copytree(installed / part, folder / part)
    monkeypatch.setenv("PREFIX", str(folder))
    return folder


def after_import(expression):
    """The words of an expression, in a new process; `before` is what NumPy had loaded."""
    script = f"import sys, numpy; before = set(sys.modules); import skiff; print(*{expression})"
    return set(shell(shlex.join([sys.executable, "-P", "-c", script])).split())


def test_import_loads_no_heavy_module():
    added = after_import("set(sys.modules) - before")
    packages = {name.partition(".")[0] for name in added}
    others = packages - sys.stdlib_module_names - {"numpy", "skiff"}
    assert not [name for name in others if "cython" not in name]
    heavy = {"asyncio", "concurrent", "json", "logging", "socket", "ssl", "subprocess"}
    assert not packages & heavy
    assert not added & {"skiff.cli", "skiff.cluster", "skiff.daemon", "skiff.service"}


def test_import_loads_no_optional_library():
    files = {Path(word).name for word in after_import("open('/proc/self/maps')")}
    assert "libskiff.so" in files
    optional = ("skiff_", "ucp", "ucs", "ibverbs", "rdmacm", "fabric", "cuda", "nvrtc", "OpenCL")
    assert not [name for name in files if name.removeprefix("lib").startswith(optional)]


def test_names_that_load_on_first_use_are_like_the_others():
    assert after_import("dir(skiff)") >= set(skiff.__all__)
    assert all(hasattr(skiff, name) for name in skiff.__all__)
    assert not hasattr(skiff, "Clutter")


def folder_loaded_from(program, library):
    line = next(line for line in shell(f"ldd '{program}'").splitlines() if f"{library} =>" in line)
    return Path(line.partition(" => ")[2].rpartition(" (")[0]).resolve().parent


def test_the_prefix_holds_both_kinds_of_package(monkeypatch):
    monkeypatch.setenv("SKIFF_TRANSPORT", "pigeon")  # a bad setting must not break a build
    folder = Path(shell("skiff prefix"))
    assert (folder / "lib/cmake/Skiff/SkiffConfig.cmake").is_file()
    monkeypatch.setenv("PKG_CONFIG_PATH", str(folder / "lib/pkgconfig"))
    assert shell("pkg-config --modversion skiff scif").split() == [skiff.__version__] * 2


OFFLOAD_BUILDS = {
    "pkg-config": 'PKG_CONFIG_PATH="$PREFIX/lib/pkgconfig" make',
    "cmake": 'cmake . -DCMAKE_PREFIX_PATH="$PREFIX" && cmake --build .',
}


@pytest.mark.parametrize("method", OFFLOAD_BUILDS)
def test_the_offload_runtime_links_libscif(prefix, tmp_path, method):
    products = shutil.ignore_patterns("build", "*.[oa]", "offload_*")
    folder = shutil.copytree(ROOT / "examples/offload", tmp_path / "offload", ignore=products)
    shell(OFFLOAD_BUILDS[method], folder)
    assert folder_loaded_from(folder / "offload_demo", "libscif.so.0") == prefix.resolve() / "lib"
    on_node_1 = os.environ | {"SKIFF_NODE": "1"}
    with subprocess.Popen([folder / "offload_card", "0"], env=on_node_1, **PIPES) as card:
        try:
            port = card.stdout.readline().removeprefix("listening on port ").strip()
            assert port, card.stderr.read()
            assert shell(f"./offload_demo 1 {port}", folder).splitlines() == [
                "axpy: 1000000 elements are correct",
                "sum: 1000000000000 is correct",
                "fft: the card has no such function",
            ]
            assert (*card.communicate(timeout=PATIENCE), card.returncode) == ("", "", 0)
        finally:
            card.kill()


def build_client_by_pkg_config(folder):
    # Unlike a bare $(...), eval obeys the backslash that pkg-config puts before a space.
    flags = '$(PKG_CONFIG_PATH="$PREFIX/lib/pkgconfig" pkg-config --cflags --libs skiff)'
    shell(f"""eval "${{CC:-cc}} '{CLIENT}' {flags} -o client" """, folder)


def build_client_by_cmake(folder):
    (folder / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.16)
        project(client LANGUAGES C)
        find_package(Skiff {skiff.__version__} EXACT REQUIRED)
        find_package(Skiff REQUIRED)  # as a subproject would
        add_executable(client "{CLIENT}")
        target_link_libraries(client PRIVATE Skiff::skiff)
    """)
    shell(OFFLOAD_BUILDS["cmake"], folder)


@pytest.mark.parametrize("build", [build_client_by_pkg_config, build_client_by_cmake])
def test_a_client_links_libskiff(prefix, tmp_path, spawn, build):
    build(tmp_path)
    assert folder_loaded_from(tmp_path / "client", "libskiff.so.0") == prefix.resolve() / "lib"
    assert shell(f"./client '{spawn(Target).address}' tcp", tmp_path) == "tcp"


@pytest.mark.parametrize("names", [*permutations(["skiff.so", "skiff.so.0", "scif.so.0"])])
def test_every_name_loads_the_same_libskiff(names):
    script = f"""if True:
        import ctypes
        for name in {names}:
            function = ctypes.CDLL({skiff.get_library_dir()!r} + "/lib" + name).skiff_version
            print(ctypes.cast(function, ctypes.c_void_p).value)
    """
    first, second, third = shell(shlex.join([sys.executable, "-S", "-c", script])).split()
    assert first == second == third


@pytest.mark.parametrize("libraries", ["-lskiff -lscif", "-lscif -lskiff"])
def test_a_program_that_needs_the_unversioned_name_still_runs(tmp_path, libraries):
    """It was linked against Skiff 0.1.0, whose soname was libskiff.so."""
    (tmp_path / "old.c").write_text("void skiff_version(void) {}")
    (tmp_path / "program.c").write_text("""
        #include <dlfcn.h>
        #include <scif.h>
        #include <skiff.h>
        #include <stdio.h>
        int main(void) {
            void *used_by_libscif = dlsym(dlopen("libscif.so.0", RTLD_NOW), "skiff_version");
            puts(skiff_version());
            return scif_close(scif_open()) || used_by_libscif != (void *)skiff_version;
        }
    """)
    folder = shlex.quote(skiff.get_library_dir())
    shell("cc -shared -fPIC old.c -Wl,-soname,libskiff.so -o libskiff.so", tmp_path)
    flags = f"-I{folder}/../include -L. -L{folder} -Wl,-rpath,{folder},--allow-shlib-undefined"
    shell(f"${{CC:-cc}} -fPIC program.c {flags} {libraries} -o program", tmp_path)
    assert "[libskiff.so]" in shell("readelf --dynamic program", tmp_path)
    assert shell("./program", tmp_path) == skiff.__version__


def test_the_soname_loads_the_library_beside_it(tmp_path, monkeypatch):
    (tmp_path / "libskiff.so").write_text("another version")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    folder = Path(skiff.get_library_dir()).resolve()
    assert folder_loaded_from(folder / "libskiff.so.0", "libskiff.so") == folder


def test_cmake_refuses_another_version(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.16)
        project(client LANGUAGES NONE)
        find_package(Skiff 99 QUIET)
        message(STATUS "found: ${Skiff_FOUND}, seen: ${Skiff_CONSIDERED_VERSIONS}")
    """)
    output = shell('cmake . -DCMAKE_PREFIX_PATH="$(skiff prefix)"', tmp_path)
    assert f"found: 0, seen: {skiff.__version__}" in output


def test_the_makefile_says_how_to_find_skiff(tmp_path):
    command = ["make", "--always-make", "--dry-run", "-C", ROOT / "examples/offload"]
    nowhere = os.environ | {"PKG_CONFIG_LIBDIR": str(tmp_path)}
    result = subprocess.run(command, env=nowhere, **PIPES)
    assert result.returncode == 2
    assert 'set PKG_CONFIG_PATH="$(skiff prefix)/lib/pkgconfig"' in result.stderr
