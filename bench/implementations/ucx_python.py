"""UCXX's tagged messages, through each of its Python APIs, with the caller polling."""

import asyncio

import ucxx
from ucxx._lib import libucxx
from ucxx._lib.arr import Array

from .base import Side

TAG = 1


class Direct(Side):
    """The layer under the asyncio API: no event loop, no threads and no error handling."""

    def listen(self) -> str:
        self.pin()
        self.worker = libucxx.UCXWorker(libucxx.UCXContext({}, (libucxx.Feature.TAG,)))
        return bytes(self.worker.address).hex()

    def connect(self, address: str) -> None:
        peer = libucxx.UCXAddress.create_from_buffer(bytes.fromhex(address))
        self.endpoint = self.worker.create_endpoint_from_worker_address(peer, False)

    def path(self) -> str:
        return f"UCX {ucxx.__ucx_version__}"

    def attach(self, key: None) -> None:
        echo = (self.exposed if self.is_target else self.local, self.exposed)
        self.arrays = echo if self.work == "message" else self.request_and_response(self.work)
        self.request, self.response = map(Array, self.arrays)

    def message(self, count: int) -> None:
        send, recv = self.endpoint.tag_send, self.endpoint.tag_recv
        progress = self.worker.progress_once
        request, response, tag = self.request, self.response, libucxx.UCXXTag(TAG)
        for _ in range(count):
            sent, received = send(request, tag), recv(response, tag)
            while not (received.completed and sent.completed):
                progress()

    write = read = sum = message

    def serve(self, work: str, count: int) -> None:
        send, recv = self.endpoint.tag_send, self.endpoint.tag_recv
        progress = self.worker.progress_once
        request, response, tag = self.request, self.response, libucxx.UCXXTag(TAG)
        adds = work == "sum"
        for _ in range(count):
            pending = recv(request, tag)
            while not pending.completed:
                progress()
            if adds:
                self.exposed += self.arrays[0]
            pending = send(response, tag)
            while not pending.completed:
                progress()


class Awaited(Side):
    """The documented API. Its event loop runs, and polls, only during a turn."""

    def listen(self) -> str:
        self.pin()
        self.run_loop = asyncio.Runner().run
        return self.run_loop(self._listen())

    async def _listen(self) -> str:
        ucxx.init(progress_mode="polling")
        return bytes(ucxx.get_worker_address()).hex()

    def connect(self, address: str) -> None:
        peer = ucxx.get_ucx_address_from_buffer(bytes.fromhex(address))
        self.endpoint = self.run_loop(ucxx.create_endpoint_from_worker_address(peer, False))

    def path(self) -> str:
        return f"UCX {ucxx.__ucx_version__}"

    def message(self, count: int) -> None:
        self.run_loop(self._ask(count))

    def serve(self, work: str, count: int) -> None:
        self.run_loop(self._echo(count))

    async def _ask(self, count: int) -> None:
        send, recv = self.endpoint.send, self.endpoint.recv
        local, exposed, tag = Array(self.local), Array(self.exposed), libucxx.UCXXTag(TAG)
        for _ in range(count):
            await send(local, tag, force_tag=True)
            await recv(exposed, tag, force_tag=True)

    async def _echo(self, count: int) -> None:
        send, recv = self.endpoint.send, self.endpoint.recv
        exposed, tag = Array(self.exposed), libucxx.UCXXTag(TAG)
        for _ in range(count):
            await recv(exposed, tag, force_tag=True)
            await send(exposed, tag, force_tag=True)
