"""Devices, kernels and chains from C. They do not depend on the transport, so two are enough."""

import os
import shutil

import pytest
from support import ROOT
from support.commands import output_of
from support.compiler import built
from support.devices import skip_without

GOOD_BODY = "x[i] = i;"


def program(name):
    return built(ROOT / f"tests/c/computing_{name}.c")


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("kernels")


@pytest.fixture
def pair(home, shared_cache, monkeypatch):
    monkeypatch.setenv("SKIFF_KERNEL_CACHE", str(shared_cache))
    monkeypatch.setenv("SKIFF_MEMORY_QUOTA", "64MiB")

    def pair(name, link="tcp", device="cpu", allowed=True):
        skip_without(device)
        monkeypatch.setenv("SKIFF_TRANSPORT", link)
        monkeypatch.setenv("SKIFF_ALLOW_KERNELS", str(allowed))
        monkeypatch.setenv("SKIFF_ALLOW_ALLOCATION", str(allowed))
        monkeypatch.setenv("TEST_DEVICE", device)
        return output_of(program(name), "user").strip()

    return pair


@pytest.mark.parametrize("link", ["shm", "tcp"])
@pytest.mark.parametrize(
    ("name", "device"),
    [
        *(("windows", device) for device in ("opencl:0", "cuda:0")),
        *(("kernels", device) for device in ("cpu", "opencl:0", "cuda:0")),
        *(("triggered", device) for device in ("cpu", "cuda:0")),
        ("bad_input", "cpu"),
    ],
)
def test_between_two_processes(pair, link, name, device):
    assert pair(name, link, device) == ""


@pytest.mark.parametrize("link", ["shm", "tcp"])
def test_an_installed_function_needs_no_permission(pair, link):
    assert pair("installed", link, allowed=False) == ""


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "made" / "on demand"


@pytest.fixture
def once(pair, cache, tmp_path, monkeypatch):
    """Runs a kernel in a new process. Returns its error, and how often the compiler ran."""
    compiler, runs, temporary = tmp_path / "our cc", tmp_path / "runs", tmp_path / "temporary"
    compiler.write_text(f'#!/bin/sh\necho >> "{runs}"\nexec "{shutil.which("cc")}" "$@"\n')
    compiler.chmod(0o700)
    temporary.mkdir()
    program("once")
    monkeypatch.setenv("SKIFF_C_COMPILER", str(compiler))
    monkeypatch.setenv("SKIFF_KERNEL_CACHE", str(cache))
    monkeypatch.setenv("TMPDIR", str(temporary))

    def once(body=GOOD_BODY):
        runs.write_text("")
        monkeypatch.setenv("TEST_BODY", body)
        error = pair("once")
        assert not list(temporary.iterdir())
        return error, len(runs.read_text())

    return once


def test_a_damaged_entry_is_built_again(once, cache):
    assert once() == ("", 1)
    assert cache.stat().st_mode & 0o777 == 0o700
    [entry] = cache.iterdir()
    entry.write_bytes(entry.read_bytes()[:5000])
    assert once() == ("", 1)
    assert once() == ("", 0)


def test_a_folder_that_is_open_to_others_is_not_used(once, cache):
    once()
    cache.chmod(0o770)
    assert once() == ("", 1)


def test_a_cache_that_cannot_be_made_only_costs_time(once, cache):
    cache.parent.write_text("a file")
    assert once() == ("", 1)


def test_a_full_cache_loses_its_oldest_entry_and_nothing_else(once, cache):
    cache.mkdir(0o700, parents=True)
    files = [cache / "notes.txt", *(cache / f"{number:064x}.kernel" for number in range(1024))]
    for age, file in enumerate(files):
        file.touch()
        os.utime(file, (age, age))
    assert once() == ("", 1)
    assert [file for file in files if not file.exists()] == [files[1]]


def test_a_long_log_is_cut_and_keeps_its_first_error(once, cache):
    error, _ = once("\n".join(f"x[i] = missing_{line};" for line in range(1, 300)))
    assert "body:1:" in error
    assert "missing_1" in error
    assert error.endswith("[the rest is cut]")
    assert not list(cache.iterdir())
