"""pyverbs: RDMA writes and reads on one RC queue pair, polling for each one's completion."""

import os

from pyverbs import cm_enums, enums
from pyverbs.cmid import CMID, AddrInfo, ConnParam
from pyverbs.cq import CQ
from pyverbs.mr import MR
from pyverbs.qp import QP, QPCap, QPInitAttr
from pyverbs.wr import SGE, SendWR

from .base import DEPTH, Side

PORT = "18516"
INLINE = 64
ACCESS = enums.IBV_ACCESS_LOCAL_WRITE | enums.IBV_ACCESS_REMOTE_WRITE | enums.IBV_ACCESS_REMOTE_READ


class Pyverbs(Side):
    def listen(self) -> str:
        self.pin()
        if not self.is_target:
            return ""
        address = os.environ["BENCH_RDMA_ADDRESS"]
        here = AddrInfo(
            src=address,
            src_service=PORT,
            port_space=cm_enums.RDMA_PS_TCP,
            flags=cm_enums.RAI_PASSIVE,
        )
        self.listener = CMID(creator=here)
        self.listener.listen()
        return address

    def connect(self, address: str) -> None:
        # The queue pair is ours, not librdmacm's, because only then can its queue be polled.
        if self.is_target:
            self.link = self.listener.get_request()
        else:
            there = AddrInfo(dst=address, dst_service=PORT, port_space=cm_enums.RDMA_PS_TCP)
            self.link = CMID(creator=there)
        self.completions = CQ(self.link.context, DEPTH)
        cap = QPCap(max_send_wr=DEPTH, max_inline_data=INLINE)
        queues = QPInitAttr(enums.IBV_QPT_RC, scq=self.completions, rcq=self.completions, cap=cap)
        self.queue_pair = QP(self.link.pd, queues)
        parameters = ConnParam(resources=DEPTH, depth=DEPTH, qp_num=self.queue_pair.qp_num)
        if self.is_target:
            self._ready_queue_pair()
            self.link.accept(parameters)
        else:
            self.link.connect(parameters)
            self._ready_queue_pair()
            self.link.establish()

    def _ready_queue_pair(self) -> None:
        for state in (enums.IBV_QPS_INIT, enums.IBV_QPS_RTR, enums.IBV_QPS_RTS):
            self.queue_pair.modify(*self.link.init_qp_attr(state))

    def prepare(self, size: int, both_ways: bool) -> tuple[int, int]:
        super().prepare(size, both_ways)
        address = (self.exposed if self.is_target else self.local).ctypes.data
        self.region = MR(self.link.pd, size, ACCESS, address=address)
        return self.region.rkey, address

    def attach(self, key: tuple[int, int]) -> None:
        self.key = key

    def deregister(self) -> None:
        self.region.close()

    def write(self, count: int) -> None:
        self._transfer(enums.IBV_WR_RDMA_WRITE, count, 1)

    def read(self, count: int) -> None:
        self._transfer(enums.IBV_WR_RDMA_READ, count, 1)

    def posted_write(self, count: int) -> None:
        self._transfer(enums.IBV_WR_RDMA_WRITE, count, DEPTH)

    def posted_read(self, count: int) -> None:
        self._transfer(enums.IBV_WR_RDMA_READ, count, DEPTH)

    def _transfer(self, opcode: int, count: int, depth: int) -> None:
        inline = opcode == enums.IBV_WR_RDMA_WRITE and self.local.nbytes <= INLINE
        flags = enums.IBV_SEND_SIGNALED | (enums.IBV_SEND_INLINE if inline else 0)
        piece = SGE(self.local.ctypes.data, self.local.nbytes, self.region.lkey)
        request = SendWR(opcode=opcode, num_sge=1, sg=[piece], send_flags=flags)
        request.set_wr_rdma(*self.key)
        post, poll = self.queue_pair.post_send, self.completions.poll
        posted = completed = 0
        while completed < count:
            while posted < count and posted - completed < depth:
                post(request)
                posted += 1
            for completion in poll(depth)[1]:
                if completion.status != enums.IBV_WC_SUCCESS:
                    raise OSError(f"a work request failed:\n{completion}")
                completed += 1
