"""The settings as the commands read them, and their options."""

import os
from pathlib import Path
from typing import Any

import typer

import skiff
from skiff.cli.output import fail


def option(metavar: str, meaning: str, *flags: str) -> Any:
    """An option that takes a value. Without `flags` it has its parameter's name."""
    return typer.Option(*flags, metavar=metavar, help=meaning)


def pin_config(name: str | None) -> None:
    """Sets SKIFF_CONFIG to an absolute path, so that a child finds the file from any folder."""
    if not (name := name or os.environ.get("SKIFF_CONFIG")):
        return
    try:
        path = Path(name).expanduser().absolute()
        is_pipe = path.is_fifo()
    except (OSError, RuntimeError) as error:
        fail(f"cannot read the settings file {name}: {error}")
    if is_pipe:
        fail(f"the settings file {name} is a pipe, which can be read only once; use a real file")
    os.environ["SKIFF_CONFIG"] = str(path)


def checked_settings() -> list[skiff.Setting]:
    try:
        return skiff.settings()
    except ValueError as error:
        fail(str(error))


def setting_values() -> dict[str, str]:
    return {each.name: each.value for each in checked_settings()}


def differs_from_default(setting: skiff.Setting) -> bool:
    if setting.source == "default" or setting.value == setting.default:
        return False
    if setting.type == "path":  # the default may depend on XDG variables
        return True
    # A default is spelt for people, as 4MiB is, so parse it as the value was parsed.
    parsed = {each.name: each.value for each in skiff.settings(**{setting.name: setting.default})}
    return setting.value != parsed[setting.name]


def unless_none(settings: list[skiff.Setting], name: str) -> skiff.Setting | None:
    setting = next(each for each in settings if each.name == name)
    return None if setting.value == "none" else setting


def node_problem(settings: list[skiff.Setting]) -> str | None:
    """Why `scif_open` would refuse these settings, since libscif can say only EINVAL."""
    by_name = {setting.name: setting for setting in settings}
    node, nodes = by_name["node"], by_name["nodes"]
    last = nodes.value.count(",")
    if int(node.value) <= last or unless_none(settings, "scif_gateway"):
        return None
    return (
        f"{node.source}: node is {node.value}, but the last id in nodes ({nodes.value}) is {last};"
        " lower node, or add its host to nodes"
    )
