"""The `skiff` command, run as users run it."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import PATIENCE, TRANSPORTS, eventually
from support.commands import SKIFF_SCRIPT, outcome
from support.kernel import is_running
from typer.testing import CliRunner

import skiff
from skiff.cli import app
from skiff.cli.config import differs_from_default
from skiff.cli.demo import transfers
from skiff.cli.output import say_wrapped, show_table

MATCHED = "Every result matches NumPy."


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))  # PoCL is slow to start
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture
def with_devices(monkeypatch):
    monkeypatch.delenv("OCL_ICD_VENDORS")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")


def command(*arguments, **variables):
    return outcome(SKIFF_SCRIPT, *arguments, env=os.environ | variables, timeout=6 * PATIENCE)


def assert_refused(result, status, message):
    assert result.returncode == status, result.stderr
    assert re.fullmatch(f"skiff: .*{message}.*\n", result.stderr)


def width(output):
    return max(map(len, output.splitlines()))


def unwrapped(output):
    return " ".join(output.split())


def paths_taken(output):
    return re.findall(r"(?m)^(\w+) +(\w+)\.zeros +([\w-]+) +\d", output)


def test_info_shows_folders_transports_devices_and_sources(with_devices):
    Path("[red]:smile:.conf").write_text("\nqueue_depth = 7\n")
    result = command("info", SKIFF_CONFIG="[red]:smile:.conf", SKIFF_ENCRYPT="yes")
    assert result.returncode == 0
    for text in (skiff.__version__, skiff.get_include(), skiff.get_library_dir()):
        assert text in result.stdout
    for row in (
        r"shm +yes",
        r"tcp +yes",
        r"udp +no .*encrypt",
        r"cpu +yes +[\d.]+ GiB",
        r"opencl:0 +yes",
        r"queue_depth +7 +\[red\]:smile:\.conf:2",
        r"encrypt +true +SKIFF_ENCRYPT",
    ):
        assert re.search(f"(?m)^{row}", result.stdout)
    assert width(result.stdout) <= 100


def test_info_lists_only_changed_settings_unless_asked_for_all():
    names = [each.name for each in skiff.settings()]

    def listed(*options, **variables):
        output = command("info", *options, **variables).stdout
        assert width(output) <= 100
        return [name for name in names if re.search(f"(?m)^{name}  ", output)]

    assert listed(SKIFF_QUEUE_DEPTH="7", SKIFF_MESSAGE_BUFFER="4096KiB") == ["queue_depth"]
    assert listed("--all") == names


def test_a_setting_that_is_given_its_default_has_not_changed():
    defaults = {each.name: each.default for each in skiff.settings() if "~" not in each.default}
    assert not any(map(differs_from_default, skiff.settings(**defaults)))


def test_long_text_is_wrapped_and_none_is_lost(capsys):
    show_table(["A", "B", "C"], [["name", "/x" * 120, "yy " * 90]])
    say_wrapped("zz " * 90)
    output = capsys.readouterr().out
    assert width(output) <= 100
    assert [output.count(each) for each in "/xyz"] == [120, 120, 180, 180]


def test_info_says_that_the_key_cannot_be_used(monkeypatch):
    monkeypatch.setenv("SKIFF_KEY_FILE", "/no/such/key")
    output = CliRunner().invoke(app, ["info"]).output
    assert "cannot open the key file /no/such/key" in unwrapped(output)


def test_info_as_json(with_devices):
    # At that level UCX prints on standard output.
    result = command("info", "--json", SKIFF_NODE="2", UCX_LOG_LEVEL="debug")
    report = json.loads(result.stdout)
    assert (result.returncode, report["version"]) == (0, skiff.__version__)
    assert (report["include_dir"], report["servers"]) == (skiff.get_include(), [])
    named = {each["name"]: each for key in ("transports", "devices") for each in report[key]}
    assert named["tcp"]["usable"] is named["opencl:0"]["usable"] is True
    assert named["cpu"].keys() == {"name", "usable", "memory", "detail"}
    assert len(report["settings"]) == len(skiff.settings())
    (node,) = (each for each in report["settings"] if each["name"] == "node")
    assert (node["value"], node["source"]) == ("2", "SKIFF_NODE")
    assert "SCIF programs cannot start" in report["warnings"][0]


def test_python_dash_m():
    output = subprocess.check_output([sys.executable, "-m", "skiff", "info"], text=True)
    assert output == command("info").stdout


@pytest.mark.parametrize(
    "arguments", [["info"], ["info", "--json"], ["demo"], ["run", "touch", "ran"]]
)
def test_bad_setting_is_one_line(arguments):
    assert_refused(command(*arguments, SKIFF_TRANSPORT="[/x]"), 2, r"SKIFF_TRANSPORT.*'\[/x\]'")
    assert not Path("ran").exists()


@pytest.mark.parametrize("inherited", ["", "/theirs"])
def test_run_sets_the_environment(inherited):
    Path("a b.conf").write_text("transport = tcp\n")
    arguments = ["--config", "a b.conf", "--", "printenv", "SKIFF_CONFIG", "LD_LIBRARY_PATH"]
    config, folders = command("run", *arguments, LD_LIBRARY_PATH=inherited).stdout.splitlines()
    assert config == str(Path.cwd() / "a b.conf")
    assert folders.split(":") == [skiff.get_library_dir(), *inherited.split()]


@pytest.mark.parametrize("separator", [[], ["--"]])
def test_run_passes_arguments_untouched(separator):
    arguments = ["--config", "--help", "--", "a b", "$HOME", "*", "~", ""]
    assert command("run", *separator, "printf", "%s\n", *arguments).stdout.splitlines() == arguments


@pytest.mark.parametrize(
    ("script", "status"),
    [("exit 42", 42), ("kill -TERM $$", -signal.SIGTERM), ("kill -PIPE $$", -signal.SIGPIPE)],
)
def test_run_exits_with_the_programs_status(script, status):
    assert command("run", "--", "sh", "-c", script).returncode == status


def test_run_refuses_what_it_cannot_start():
    Path("notes").write_text("nodez = 1\n")
    os.mkfifo("pipe")
    assert_refused(command("run", "--", "no-such-program"), 127, "no-such-program")
    assert_refused(command("run", "--", "./notes"), 126, "notes.*Permission denied")
    assert_refused(command("run", "--config", "notes", "true"), 2, "notes:1: unknown setting")
    assert_refused(command("run", "--config", "absent", "true"), 2, "absent: No such file")
    assert_refused(command("run", "--config", "pipe", "true"), 2, "is a pipe")


def test_node_beyond_nodes_is_explained():
    problem = "SKIFF_NODE: node is 2, but the last id in nodes .* is 1"
    assert_refused(command("run", "true", SKIFF_NODE="2"), 2, problem)
    assert re.search(problem, unwrapped(command("info", SKIFF_NODE="2").stdout))
    assert command("run", "true", SKIFF_NODE="1").returncode == 0


def test_error_of_several_lines_stays_readable():
    result = command("demo", SKIFF_TRANSPORT="udp", SKIFF_ENCRYPT="yes")
    assert_refused(result, 1, "no transport can be used; udp: it cannot encrypt")


@pytest.mark.soak
def test_demo_covers_every_transport(with_devices):
    result = command("demo")
    assert (result.returncode, result.stderr) == (0, "")
    paths = paths_taken(result.stdout)
    assert {row[0] for row in paths} >= set(TRANSPORTS) - {"fabric"}
    assert {("shm", "skiff", "mapped"), ("tcp", "numpy", "stream")} <= set(paths)
    assert re.search(r"Kernel on (cuda|opencl):0 .* On 4 MiB it took", unwrapped(result.stdout))
    assert "Why shm took the" in result.stdout
    assert width(result.stdout) <= 100
    assert MATCHED in result.stdout


def test_demo_says_why_it_skips_the_kernel():
    np.save("small.npy", np.arange(10))
    result = command("demo", "small.npy", SKIFF_TRANSPORT="shm", SKIFF_C_COMPILER="no-such-cc")
    assert result.returncode == 0
    assert re.search("Skipping the kernel on cpu: .*no-such-cc", result.stdout)


def test_demo_obeys_the_settings():
    np.save("small.npy", np.arange(10))
    result = command("demo", "small.npy", SKIFF_ENCRYPT="true", SKIFF_TRANSPORT="tcp")
    assert {(row[0], row[2]) for row in paths_taken(result.stdout)} == {("tcp", "tls")}
    result = command("demo", "small.npy", SKIFF_ENCRYPT="true")
    assert re.search("Skipping udp: .*encrypt", result.stdout)
    assert {row[0] for row in paths_taken(result.stdout)} == {"shm", "tcp"}


PADDED = np.dtype([("flag", "u1"), ("value", ">f8")], align=True)
ARRAYS = {
    "fortran": (np.asfortranarray(np.arange(600.0).reshape(20, 30)), True),
    "swapped": (np.arange(100, dtype=">i4"), True),
    "empty": (np.zeros((0, 3), "float32"), True),
    "scalar": (np.array(2.5), True),
    "special": (np.array([np.nan, np.inf, -np.inf, -0.0, 3e38], "float32"), True),
    "wrapping": (np.full(100, 2**63 + 1, "uint64"), True),
    "half": (np.ones(5, "float16"), True),
    "text": (np.array(["a", "[b]"]), False),
    "dates": (np.array(["2020-01-01", "NaT"], "datetime64[D]"), False),
    "records": (np.asfortranarray(np.ones((3, 4), PADDED)), False),
}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in ("fortran", "records") else pytest.mark.soak)
        for name in ARRAYS
    ],
)
def test_demo_accepts_any_array(name):
    array, summable = ARRAYS[name]
    np.save("[red] mine.npy", array)
    result = command("demo", "[red] mine.npy", SKIFF_TRANSPORT="shm,tcp")
    assert (result.returncode, result.stderr) == (0, "")
    assert "[red] mine.npy" in result.stdout
    assert ("cannot be summed" not in unwrapped(result.stdout)) == summable
    assert "Kernel on cpu" in result.stdout
    assert MATCHED in result.stdout


def test_demo_refuses_bad_files():
    np.save("objects.npy", np.array([{}]))
    np.savez("several.npz", np.ones(3))
    np.save("whole.npy", np.ones(100))
    whole = Path("whole.npy").read_bytes()
    Path("cut.npy").write_bytes(whole[:-9])
    Path("garbled.npy").write_bytes(whole.replace(b"}", b"("))
    for name in ("objects.npy", "several.npz", "cut.npy", "garbled.npy"):
        assert_refused(command("demo", name), 2, f"cannot load {name}.*numpy.save")
    assert_refused(command("demo", "absent.npy"), 2, "absent.npy: No such file")


def test_demo_reports_the_second_process_failing():
    Path("key").touch(0o600)
    assert_refused(command("demo", SKIFF_KEY_FILE="key"), 1, "key file key is not one line")


def test_demo_fails_on_a_mismatch(monkeypatch):
    monkeypatch.delenv("OCL_ICD_VENDORS")  # this process may have found its devices already
    np.save("small.npy", np.arange(10))
    monkeypatch.setattr(transfers, "digest", lambda array: b"not what the owner finds")
    result = CliRunner().invoke(app, ["demo", "small.npy"])
    assert result.exit_code == 1
    assert "differ from NumPy's: write over shm" in result.output
    assert MATCHED not in result.output


def test_demo_tolerates_only_rounding_errors_in_a_sum():
    values = np.array([1e6, 0.25, -1e6])
    assert transfers.total_matches(np.float64(0.25 + 1e-10), values)
    assert transfers.total_matches(np.float32(2**24), np.array([2**24, 1], "float32"))
    assert not transfers.total_matches(np.float64(0.26), values)
    assert not transfers.total_matches(np.float64("nan"), values)
    assert not transfers.total_matches(np.int64(2**60), np.array([2**60, 1]))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_second_process_never_outlives_the_demo(number, home):
    # A shell's background job inherits an ignored SIGINT.
    command = ["env", "--default-signal=INT", SKIFF_SCRIPT, "demo"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as demo:
        assert eventually((home / ".config" / "skiff" / "key").exists)  # it is listening
        child = int(Path(f"/proc/{demo.pid}/task/{demo.pid}/children").read_text())
        demo.send_signal(number)
        _, errors = demo.communicate(timeout=PATIENCE)
    assert demo.returncode != 0
    assert b"Traceback" not in errors
    assert eventually(lambda: not is_running(child))
