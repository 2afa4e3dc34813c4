"""`skiff info HOST:PORT`."""

from datetime import timedelta

import skiff
from skiff.cli.output import FAILED, fail, say_wrapped, show_devices, show_json, show_table
from skiff.daemon.status import Report, fetch_status


def _size(count: int | None) -> str:
    return "no answer" if count is None else f"{count / 2**20:,.1f} MiB"


def _show_workspaces(workspaces: list[Report]) -> None:
    rows, clients = [], []
    for each in workspaces:
        pid = str(each["worker"])
        rows.append([pid, each["name"], _size(each["allocated"]), _size(each["resident"])])
        for client in each["clients"]:
            age = str(timedelta(seconds=round(client["seconds"])))
            clients.append([client["address"], pid, "yes" if client["encrypted"] else "no", age])
    show_table(["Worker PID", "Workspace", "Allocated", "Resident"], rows)
    if clients:
        show_table(["Client", "Worker PID", "Encrypted", "Connected for"], clients)


def _fetch_status(address: str, timeout: float) -> Report:
    try:
        return fetch_status(address, timeout)
    except TimeoutError:
        fail(f"{address} has not answered within server_timeout, {timeout:g} s", FAILED)
    except OSError as error:
        fail(error.strerror or str(error), FAILED)
    except ValueError as error:
        fail(str(error))


def show_daemon_as_json(address: str, timeout: float) -> None:
    report = _fetch_status(address, timeout)
    devices = report["devices"] and [skiff.Device(*row)._asdict() for row in report["devices"]]
    show_json({"address": address} | report | {"devices": devices})


def show_daemon(address: str, timeout: float) -> None:
    report = _fetch_status(address, timeout)
    workspaces, quota = report["workspaces"], report["memory_quota"]
    say_wrapped(f"Skiff {report['version']} is serving on {address}")
    clients = sum(len(each["clients"]) for each in workspaces)
    say_wrapped(f"Clients: {clients} of {report['max_clients']}")
    say_wrapped(f"Memory quota: {f'{_size(quota)} per workspace' if quota else 'none'}")
    if kept := report["kept_workspaces"]:
        say_wrapped(f"Kept workspaces: {', '.join(map(repr, kept))}")
    if report["devices"] is None:
        say_wrapped("The daemon could not list its devices; try `skiff info` on its machine.")
    else:
        show_devices([skiff.Device(*row) for row in report["devices"]])
    if workspaces:
        _show_workspaces(workspaces)
