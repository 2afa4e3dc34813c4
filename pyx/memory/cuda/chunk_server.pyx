"""Hands other processes the descriptors of the virtual memory that we have exported."""
from libc.errno cimport EPERM
from libc.stdio cimport snprintf
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memcpy, memset
from posix.unistd cimport close, usleep

from pyx.base.errors cimport fail, fail_memory, fail_system
from pyx.base.fork cimport descriptor_close, descriptor_track
from pyx.base.thread_pool cimport thread_pool_run
from pyx.includes.linux cimport (
    AF_UNIX, SOCK_CLOEXEC, SOCK_SEQPACKET, SOMAXCONN, accept4, bind, getentropy, listen,
    pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock, recv, sockaddr, socket,
)
from pyx.includes.passing cimport send_descriptors
from pyx.includes.tree cimport tfind, tsearch
from pyx.includes.users cimport peer_is_our_user
from pyx.memory.cuda.api cimport (
    CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, CU_POINTER_ATTRIBUTE_BUFFER_ID, cu, cuda_explain,
    cuda_pointer_attribute,
)
from pyx.memory.cuda.context cimport SavedContext, cuda_enter, cuda_leave, cuda_leave_with
from pyx.memory.memory_ops cimport Device

cdef struct Chunk:
    char* base
    size_t size
    uint64_t buffer
    Device* device

cdef pthread_mutex_t lock
cdef void* exported  # a tree of the last Chunk that was exported at each address
cdef char secret[SECRET_SIZE]
cdef bint is_serving


cdef int compare(const void* left, const void* right) noexcept nogil:
    return memcmp(&(<const Chunk*>left).base, &(<const Chunk*>right).base, sizeof(char*))


cdef bint find_exported(const char* base, Chunk* out) noexcept nogil:
    """False also if something else has been mapped there since."""
    out.base = <char*>base
    pthread_mutex_lock(&lock)
    cdef Chunk** node = <Chunk**>tfind(out, &exported, compare)
    if node != NULL:
        out[0] = node[0][0]
    pthread_mutex_unlock(&lock)
    return (node != NULL
            and cuda_pointer_attribute(base, CU_POINTER_ATTRIBUTE_BUFFER_ID) == out.buffer)


cdef int descriptor_of(const Chunk* chunk) noexcept nogil:
    cdef SavedContext saved
    cdef uint64_t handle
    cdef int descriptor = -1
    if cuda_enter(<Device*>chunk.device, &saved) < 0:
        return -1
    if cu().MemRetainAllocationHandle(&handle, <char*>chunk.base) == 0:
        cu().MemExportToShareableHandle(&descriptor, handle,
                                        CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0)
        cu().MemRelease(handle)
    cuda_leave(&saved)
    return descriptor


cdef bint respond(int client) noexcept nogil:
    cdef ChunkRequest request
    cdef Chunk chunk
    if (recv(client, &request, sizeof(request), 0) != sizeof(request)
            or memcmp(request.secret, secret, SECRET_SIZE) != 0
            or not find_exported(request.base, &chunk)):
        return False
    cdef ChunkResponse response = ChunkResponse(chunk.size, chunk.buffer)
    cdef int descriptor = descriptor_of(&chunk)
    if descriptor < 0:
        return False
    cdef bint sent = send_descriptors(client, &response, sizeof(response), &descriptor, 1) > 0
    close(descriptor)
    return sent


cdef void serve_client(void* unused, int client) noexcept nogil:
    while respond(client):
        pass
    descriptor_close(client)


cdef void accept_clients(void* unused, int server) noexcept nogil:
    cdef int client
    while True:
        client = descriptor_track(accept4(server, NULL, NULL, SOCK_CLOEXEC))
        if client < 0:
            usleep(10000)  # we may be out of descriptors
        elif not peer_is_our_user(client) or thread_pool_run(serve_client, NULL, client) < 0:
            descriptor_close(client)


cdef socklen_t chunk_server_address(uint64_t process, sockaddr_un* out) noexcept nogil:
    memset(out, 0, sizeof(sockaddr_un))
    out.sun_family = AF_UNIX
    return sizeof(out.sun_family) + 1 + snprintf(&out.sun_path[1], sizeof(out.sun_path) - 1,
                                                 "skiff-cuda-%016lx", process)


cdef int start_server(uint64_t process) noexcept nogil:
    global is_serving
    cdef sockaddr_un address
    cdef socklen_t length = chunk_server_address(process, &address)
    cdef int server = descriptor_track(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0))
    cdef int result
    if (server < 0 or getentropy(secret, SECRET_SIZE) < 0
            or bind(server, <sockaddr*>&address, length) < 0 or listen(server, SOMAXCONN) < 0):
        result = fail_system("cannot open the socket that shares CUDA's virtual memory")
    else:
        result = thread_pool_run(accept_clients, NULL, server)
    is_serving = result == 0
    if not is_serving:
        descriptor_close(server)
    return result


cdef int remember(const Chunk* chunk) noexcept nogil:
    cdef Chunk* entry = <Chunk*>malloc(sizeof(Chunk))
    if entry == NULL:
        return fail_memory()
    entry[0] = chunk[0]
    pthread_mutex_lock(&lock)
    cdef Chunk** node = <Chunk**>tsearch(entry, &exported, compare)
    if node != NULL:
        node[0][0] = chunk[0]
    if node == NULL or node[0] != entry:
        free(entry)
    pthread_mutex_unlock(&lock)
    return 0 if node != NULL else fail_memory()


cdef int remember_run(const Address* memory, size_t length, Export* out) noexcept nogil:
    cdef Chunk chunk = Chunk(<char*>memory.at, 0, 0, <Device*>memory.device)
    cdef int status, result = 0
    while result == 0 and chunk.base + chunk.size < memory.at + length:
        status = cu().MemGetAddressRange(&chunk.base, &chunk.size, chunk.base + chunk.size)
        if status != 0:
            return fail(EPERM, "CUDA IPC cannot share this memory: %s", cuda_explain(status))
        chunk.buffer = cuda_pointer_attribute(chunk.base, CU_POINTER_ATTRIBUTE_BUFFER_ID)
        if chunk.buffer == 0:
            return fail(EPERM, "CUDA IPC cannot share this memory, since it has no buffer id")
        if out.size == 0:
            out.base, out.buffer = chunk.base, 0
        out.size += chunk.size
        out.buffer = run_id(out.buffer, chunk.buffer)
        result = remember(&chunk)
    return result


cdef int chunks_export(const Address* memory, size_t length, Export* out) noexcept nogil:
    cdef SavedContext saved
    pthread_mutex_lock(&lock)
    cdef int result = 0 if is_serving else start_server(out.process)
    memcpy(&out.handle, secret, SECRET_SIZE)
    pthread_mutex_unlock(&lock)
    out.is_virtual = True
    return (result or cuda_enter(<Device*>memory.device, &saved)
            or cuda_leave_with(&saved, remember_run(memory, length, out)))


cdef uint64_t chunks_identify(const char* base, size_t size) noexcept nogil:
    cdef Chunk chunk
    cdef uint64_t id = 0
    cdef size_t done = 0
    while done < size:
        if not find_exported(base + done, &chunk):
            return 0
        id = run_id(id, chunk.buffer)
        done += chunk.size
    return id
