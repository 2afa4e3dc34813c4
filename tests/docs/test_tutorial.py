"""Runs the manual's programs, as the pages give them, and checks what the pages say they print."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from support import ROOT, kernel, namespaces
from support.commands import assert_quiet, output_of
from support.devices import skip_without
from support.keys import new_key

from skiff.daemon import local_daemon

from .pages import code_blocks

pytestmark = pytest.mark.not_in_guest

TUTORIAL = ROOT / "docs/tutorial"


def transcripts(name, replacements=()):
    """Each console block of a page, as its command and its output."""
    for block in code_blocks(TUTORIAL / name, "console"):
        for old, new in replacements:
            block = block.replace(old, new)
        line, _, output = block.partition("\n")
        yield [sys.executable, *shlex.split(line.removeprefix("$ python "))], output


@pytest.fixture
def programs(tmp_path):
    """A folder with each Python block of the tutorial, under the name on its first line."""
    for page in TUTORIAL.glob("*.md"):
        for block in code_blocks(page, "python"):
            (tmp_path / re.match(r"# (\w+\.py)\n", block)[1]).write_text(block)
    return tmp_path


def check_together(programs, hosts, steps):
    for host, (command, _) in zip(hosts, steps, strict=True):
        host.start(lambda here, command: output_of(*command, cwd=programs), command)
    assert [host.result() for host in hosts] == [output for _, output in steps]


def enter_network_of(here, pid):
    for kind in ("user", "net"):
        theirs = Path(f"/proc/{pid}/ns/{kind}")
        if not theirs.samefile(f"/proc/self/ns/{kind}"):
            with theirs.open() as file:
                kernel.enter_namespace(file.fileno())


def test_one_process(programs):
    [(command, output)] = transcripts("one-process.md")
    assert output_of(*command, cwd=programs) == output


def test_two_processes(programs, spawn):
    owner, sender = spawn(), spawn()
    owner.call(namespaces.isolate)  # where the page's port is sure to be free
    sender.call(enter_network_of, owner.pid)
    check_together(programs, [owner, sender], [*transcripts("two-processes.md")])


def test_two_machines(programs, spawn, home, tmp_path_factory, monkeypatch):
    (home / ".config/skiff").mkdir(parents=True)
    new_key(home / ".config/skiff/key")
    sender = spawn()
    other_home = shutil.copytree(home, tmp_path_factory.mktemp("gpu-box"), dirs_exist_ok=True)
    monkeypatch.setenv("HOME", str(other_home))
    owner = spawn()
    address = namespaces.wire(sender, owner)
    steps = [*transcripts("two-machines.md", [("gpu-box", address)])]
    check_together(programs, [owner, sender], steps)


@pytest.mark.parametrize("device", ["cpu", "opencl:0", "cuda:0"])
def test_a_gpu(programs, device):
    skip_without(device)
    with local_daemon() as address:
        [(command, output)] = transcripts("gpu.md", [("gpu-box:7543", address), ("cuda:0", device)])
        assert output_of(*command, cwd=programs) == output


def test_the_readmes_example_prints_what_its_comment_says():
    [example] = code_blocks(ROOT / "README.md", "python")
    promised = re.search(r"print\(.*  # (.*\n)", example)[1]
    assert output_of(sys.executable, "-P", "-c", example) == promised


def test_the_first_how_to_example_runs_without_asyncio():
    example = code_blocks(ROOT / "docs/how-to/windows.md", "python")[0]
    script = example + "import sys; assert 'asyncio' not in sys.modules"
    assert_quiet(sys.executable, "-P", "-c", script)
