"""The extension's private names, for the package's own modules. _internal.pyi has their types."""

from skiff._core import (  # noqa: F401
    Dispatcher,
    ServiceClient,
    WorkerListener,
    adopt_endpoint,
    allocate,
    allocate_on_device,
    are_open,
    commit_for_peer,
    connect_with,
    core_count,
    finish_posted_calls,
    idle_until_message,
    in_thread,
    limit_messages,
    longest_kernel_time,
    open_dispatcher,
    open_worker_listener,
    send_disconnect_reason,
    version,
)
