"""Gloo, through PyTorch: as a rank, and with transfers by send and receive."""

import os
from pathlib import Path

import torch
from torch import distributed

from .base import Side
from .ranks import Rank

INITIATOR, TARGET = 0, 1


class Member(Side):
    def connect(self, address: str) -> None:
        torch.set_num_threads(1)
        store = Path(os.environ["SKIFF_CONFIG"]).with_name("store")  # in the pair's own folder
        distributed.init_process_group(
            "gloo", store.as_uri(), world_size=2, rank=int(self.is_target)
        )

    def close(self) -> None:
        distributed.destroy_process_group()


class GlooRank(Member, Rank):
    def allreduce(self, count: int) -> None:
        tensor = torch.from_numpy(self.local)
        for _ in range(count):
            distributed.all_reduce(tensor)


class Gloo(Member):
    """Calls the group itself, since distributed.send only adds checks in Python."""

    def attach(self, key: None) -> None:
        self.arrays = self.request_and_response(self.work)
        self.request, self.response = ([torch.from_numpy(each)] for each in self.arrays)

    def write(self, count: int) -> None:
        group, request, response = distributed.group.WORLD, self.request, self.response
        send, recv = group.send, group.recv
        for _ in range(count):
            received = recv(response, TARGET, 0)
            send(request, TARGET, 0).wait()
            received.wait()

    read = sum = write

    def serve(self, work: str, count: int) -> None:
        group, request, response = distributed.group.WORLD, self.request, self.response
        send, recv, adds = group.send, group.recv, work == "sum"
        pending = recv(request, INITIATOR, 0)
        for left in reversed(range(count)):
            pending.wait()
            if adds:
                self.exposed += self.arrays[0]
            if left:  # A sender waits to hear of the receive, so that goes ahead of the response.
                pending = recv(request, INITIATOR, 0)
            send(response, INITIATOR, 0).wait()
