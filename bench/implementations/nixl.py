"""NIXL on its UCX back end. Each transfer is prepared once, and both sides poll."""

import mmap
import os
from pathlib import Path

from nixl_cu12._api import nixl_agent, nixl_agent_config

from .base import Side
from .c_loops import span

INITIATOR, TARGET = "initiator", "target"


class Nixl(Side):
    def listen(self) -> str:
        self.descriptor = os.memfd_create("finished")
        os.ftruncate(self.descriptor, 1)
        return f"/proc/{os.getpid()}/fd/{self.descriptor}"

    def connect(self, address: str) -> None:
        self.pin()
        # Not a notification, which could stay queued once the initiator has stopped polling.
        with Path(address).open("r+b") as file:
            self.finished = mmap.mmap(self.descriptor if self.is_target else file.fileno(), 1)
        config = nixl_agent_config(enable_prog_thread=False, backends=[])
        self.agent = nixl_agent(TARGET if self.is_target else INITIATOR, config)
        self.agent.create_backend("UCX", {"ucx_error_handling_mode": "none"})

    def prepare(self, size: int, both_ways: bool) -> tuple[bytes, int]:
        super().prepare(size, both_ways)
        buffer = self.exposed if self.is_target else self.local
        self.registered = self.agent.register_memory([(*span(buffer), 0, "")], "DRAM")
        return self.agent.get_agent_metadata(), buffer.ctypes.data

    def attach(self, key: tuple[bytes, int]) -> None:
        if self.is_target:
            return
        self.agent.add_remote_agent(key[0])
        ours, theirs, length = self.pieces(key[1])
        self.handle = self.agent.initialize_xfer(
            "READ" if self.work.endswith("read") else "WRITE",
            *(
                self.agent.get_xfer_descs([(start, length, 0) for start in starts], "DRAM")
                for starts in (ours, theirs)
            ),
            TARGET,
        )

    def deregister(self) -> None:
        if self.is_initiator:
            self.handle.release()
            self.agent.remove_remote_agent(TARGET)
        self.agent.deregister_memory(self.registered)

    def write(self, count: int) -> None:
        transfer, check, handle = self.agent.transfer, self.agent.check_xfer_state, self.handle
        for _ in range(count):
            state = transfer(handle)
            while state == "PROC":
                state = check(handle)
        assert state == "DONE"

    read = scattered_write = scattered_read = write

    def serve(self, work: str, count: int) -> None:
        poll = self.agent.agent.getNotifs  # under get_new_notifs, which only adds Python
        while not self.finished[0]:
            poll({}, [])
        self.finished[0] = False

    def finish(self, work: str) -> None:
        self.finished[0] = True

    def close(self) -> None:
        os._exit(0)  # It crashes in an orderly exit.
