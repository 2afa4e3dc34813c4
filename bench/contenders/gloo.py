"""A rank of Gloo, through PyTorch."""

import os
from pathlib import Path

import torch
from torch import distributed

from .ranks import Rank


class GlooRank(Rank):
    def connect(self, address: str) -> None:
        torch.set_num_threads(1)
        store = Path(os.environ["SKIFF_CONFIG"]).with_name("store")  # in the pair's own folder
        distributed.init_process_group(
            "gloo", store.as_uri(), world_size=2, rank=int(self.is_target)
        )

    def close(self) -> None:
        distributed.destroy_process_group()

    def allreduce(self, count: int) -> None:
        tensor = torch.from_numpy(self.local)
        for _ in range(count):
            distributed.all_reduce(tensor)
