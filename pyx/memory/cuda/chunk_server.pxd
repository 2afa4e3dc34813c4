# Virtual memory is mapped in chunks, each from one cuMemCreate. Another process can map a chunk
# only from a file descriptor, so the owner hands those out over a Unix socket.
from libc.stdint cimport uint64_t

from pyx.includes.linux cimport sockaddr_un, socklen_t
from pyx.memory.cuda.export cimport Export
from pyx.memory.memory_ops cimport Address

cdef enum:
    SECRET_SIZE = 16

cdef struct ChunkRequest:
    char secret[SECRET_SIZE]
    char* base

# It comes with the descriptor.
cdef struct ChunkResponse:
    uint64_t size
    uint64_t buffer

# Lets those who have `out` fetch the chunks that hold these bytes. `out.process` must be set.
cdef extern int chunks_export(const Address* memory, size_t length, Export* out) noexcept nogil
# The Export.buffer of these chunks as they are mapped now, or 0.
cdef extern uint64_t chunks_identify(const char* base, size_t size) noexcept nogil
cdef extern socklen_t chunk_server_address(uint64_t process, sockaddr_un* out) noexcept nogil


cdef inline uint64_t run_id(uint64_t so_far, uint64_t buffer) noexcept nogil:
    """Extends a run's id, which starts as 0, by its next chunk's."""
    return so_far * <uint64_t>0x61C8864680B583EB + buffer  # odd, so a change to one chunk shows
