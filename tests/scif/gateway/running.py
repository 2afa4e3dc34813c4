"""Starts gateways, and runs C cases with either side of a PAIR behind one."""

import os
import re
from pathlib import Path

from support import PATIENCE
from support.commands import assert_quiet
from support.compiler import built, compile_c
from support.daemons import Served, environment_at

import skiff

HERE = Path(__file__).parent
OUR_LIBRARY = Path(skiff.get_library_dir()) / "libscif.so.0"


def gateway(home, library=OUR_LIBRARY, address="127.0.0.1:0", **settings):
    """A gateway that uses the key in this home folder."""
    environment = environment_at(home, **settings)
    return Served(home, f"--scif-library={library}", address=address, environment=environment)


def shared_library(name, folder):
    flags = ["-shared", "-fPIC", "-Wl,--no-as-needed"]
    return compile_c(HERE / "libraries" / f"{name}.c", folder, library="scif", flags=flags)


def cases_in(source):
    return re.findall(r"^(?:CASE|PAIR)\((\w+)\)", (HERE / source).read_text(), re.MULTILINE)


def check_case(source, name, **variables):
    """first_child.h says which variables place the second side."""
    environment = os.environ | {key: str(value) for key, value in variables.items()}
    assert_quiet(built((HERE / source).resolve()), name, env=environment, timeout=5 * PATIENCE)
