"""Maps another process's virtual memory, from the descriptors that its chunk server hands out."""
from libc.errno cimport EINTR, EPERM, errno
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, strerror
from posix.unistd cimport close

from pyx.base.errors cimport fail
from pyx.base.fork cimport descriptor_close, descriptor_track
from pyx.includes.linux cimport (
    AF_UNIX, MSG_NOSIGNAL, POLLIN, SOCK_CLOEXEC, SOCK_NONBLOCK, SOCK_SEQPACKET, connect, poll,
    pollfd, send, sockaddr, sockaddr_un, socket, socklen_t,
)
from pyx.includes.passing cimport take_descriptors
from pyx.includes.threads cimport now
from pyx.includes.users cimport peer_is_our_user
from pyx.memory.cuda.api cimport (
    CU_MEM_ACCESS_FLAGS_PROT_READWRITE, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
    CU_MEM_LOCATION_TYPE_DEVICE, MemoryAccess, cu, cuda_explain,
)
from pyx.memory.cuda.chunk_server cimport (
    SECRET_SIZE, ChunkRequest, ChunkResponse, chunk_server_address, run_id,
)

cdef enum:
    MAX_WAIT = 5  # seconds, for each chunk


cdef int check_mapping(int status) noexcept nogil:
    if status == 0:
        return 0
    return fail(EPERM, "CUDA could not map the virtual memory: %s (error %d)", cuda_explain(status),
                status)


cdef int connect_to_owner(uint64_t process) noexcept nogil:
    cdef sockaddr_un address
    cdef socklen_t length = chunk_server_address(process, &address)
    cdef int owner = descriptor_track(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK,
                                             0))
    if owner < 0 or connect(owner, <sockaddr*>&address, length) < 0:
        fail(EPERM, "the owner of the virtual memory cannot be reached (%s); it must be in the "
             "same network namespace", strerror(errno))
    elif not peer_is_our_user(owner):
        fail(EPERM, "the virtual memory belongs to another user")
    else:
        return owner
    descriptor_close(owner)
    return -EPERM


cdef int fetch_chunk(int owner, const ChunkRequest* request,
                     ChunkResponse* response) noexcept nogil:
    """Returns its descriptor."""
    cdef pollfd wait = pollfd(owner, POLLIN, 0)
    cdef double deadline = now() + MAX_WAIT
    cdef int descriptor = -1
    if send(owner, request, sizeof(ChunkRequest), MSG_NOSIGNAL) > 0:
        while poll(&wait, 1, <int>(max(deadline - now(), 0.0) * 1e3)) < 0 and errno == EINTR:
            pass
        take_descriptors(owner, response, sizeof(ChunkResponse), &descriptor, 1)
    if descriptor < 0:
        return fail(EPERM, "the owner did not hand over its virtual memory within %d s; it may "
                    "have freed it, or either process may be out of file descriptors", MAX_WAIT)
    return descriptor


cdef int map_chunk(int descriptor, char* place, size_t size) noexcept nogil:
    cdef uint64_t handle
    cdef int status = cu().MemImportFromShareableHandle(&handle, <void*><size_t>descriptor,
                                                        CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
    if status == 0:
        status = cu().MemMap(place, size, 0, handle, 0)
        cu().MemRelease(handle)  # the mapping keeps the memory
    return check_mapping(status)


cdef int map_chunks(int owner, const Export* run, char* base, size_t* mapped) noexcept nogil:
    cdef ChunkRequest request
    cdef ChunkResponse response
    cdef uint64_t size, id = 0
    cdef int descriptor, result
    memcpy(request.secret, &run.handle, SECRET_SIZE)
    while mapped[0] < run.size:
        request.base = <char*>run.base + mapped[0]
        descriptor = fetch_chunk(owner, &request, &response)
        if descriptor < 0:
            return descriptor
        size = min(response.size, run.size - mapped[0])
        result = map_chunk(descriptor, base + mapped[0], size)
        close(descriptor)
        if result < 0:
            return result
        mapped[0] += size
        id = run_id(id, response.buffer)
    return 0 if id == run.buffer else fail(EPERM, "the shared CUDA memory has been freed")


cdef int chunks_map(const Gpu* gpu, const Export* run, char** base) noexcept nogil:
    cdef MemoryAccess access = MemoryAccess(CU_MEM_LOCATION_TYPE_DEVICE, gpu.handle,
                                            CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
    cdef size_t mapped = 0
    cdef int result = check_mapping(cu().MemAddressReserve(base, run.size, 0, NULL, 0))
    if result < 0:
        return result
    cdef int owner = connect_to_owner(run.process)
    result = (min(owner, 0) or map_chunks(owner, run, base[0], &mapped)
              or check_mapping(cu().MemSetAccess(base[0], run.size, &access, 1)))
    descriptor_close(owner)
    if result < 0 and mapped > 0:
        cu().MemUnmap(base[0], mapped)
    if result < 0:
        cu().MemAddressFree(base[0], run.size)
    return result


cdef void chunks_unmap(char* base, size_t size) noexcept nogil:
    cu().MemUnmap(base, size)
    cu().MemAddressFree(base, size)
