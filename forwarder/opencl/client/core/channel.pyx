"""The nodes, and the channel to each: batches of requests go out, and completions come back.

A waiting caller does both. A set of nodes is a 64-bit mask of their positions in the table.
"""
from libc.errno cimport EINTR, ETIMEDOUT, errno
from libc.stdio cimport fflush, snprintf, stdout
from libc.string cimport memcpy, memset
from posix.signal cimport sigset_t
from posix.stdio cimport fileno
from posix.unistd cimport write

from forwarder.opencl.client.core.callbacks cimport contexts_notify
from forwarder.opencl.client.core.objects cimport (
    await_change, driver_lock, driver_unlock, signal_change,
)
from forwarder.opencl.client.core.schedule cimport schedule_waiting
from forwarder.opencl.client.core.types cimport MAX_NODES
from forwarder.opencl.common.batch cimport batch_flush, batch_receive
from forwarder.opencl.common.serialize cimport bytes_add, bytes_free, bytes_pad, padded
from forwarder.opencl.protocol cimport (
    ABORT, DONE, MAKE_URGENT, OUTPUT, SIGNALED, URGENT, Completion, completion_of, request_of,
)
from pyx.includes.api cimport (
    SKIFF_FOREVER, SKIFF_WATCH_WAITING, skiff_descriptor, skiff_last_error, skiff_shutdown,
    skiff_watch, skiff_watcher,
)
from pyx.includes.linux cimport (
    EFD_CLOEXEC, EFD_NONBLOCK, POLLIN, eventfd, eventfd_read, eventfd_write, poll, pollfd,
)
from pyx.includes.opencl cimport CL_OUT_OF_HOST_MEMORY, NODE_LOST
from pyx.includes.threads cimport signals_block, signals_restore, thread_spawn

cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll"(uint64_t word)

cdef enum:
    FULL_BATCH = 16 << 10
    TICK_MILLISECONDS = 1  # how long a request may wait for its batch to fill
    MAX_BETWEEN_URGENT = 256  # bounds the finished commands that both sides remember

cdef Node nodes[MAX_NODES]
cdef int nodes_added


cdef int node_count() noexcept nogil:
    return nodes_added


cdef Node* node_at(int index) noexcept nogil:
    return &nodes[index]


cdef Node* node_add(const char* address) noexcept nogil:
    global nodes_added
    if nodes_added == MAX_NODES:
        return NULL
    cdef Node* node = &nodes[nodes_added]
    node.bit, node.address, node.lost = 1ULL << nodes_added, address, True
    nodes_added += 1
    return node


cdef uint64_t living_nodes() noexcept nogil:
    cdef uint64_t living = 0
    cdef int at
    for at in range(nodes_added):
        living |= 0 if nodes[at].lost else nodes[at].bit
    return living


cdef Node* node_in(uint64_t set) noexcept nogil:
    return &nodes[lowest_bit(set)]


cdef void post(Node* node, Request* request, const uint64_t* waits, const Bytes* payload,
               Rpc* rpc) noexcept nogil:
    cdef Bytes* batch = &node.tx.batch
    if node.lost:
        return
    node.last_id += 1
    request.id, request.payload_length = node.last_id, payload.length if payload != NULL else 0
    if rpc != NULL:
        rpc.id, rpc.next = request.id, NULL
        rpc.urgent |= request.id - node.last_urgent_id > MAX_BETWEEN_URGENT
        node.last_urgent_id = request.id if rpc.urgent else node.last_urgent_id
        request.flags |= SIGNALED | (URGENT if rpc.urgent else 0)
        (&node.newest.next if node.oldest != NULL else &node.oldest)[0] = rpc
        node.newest = rpc
    bytes_add(batch, request, sizeof(Request))
    bytes_add(batch, waits, request.wait_count * sizeof(uint64_t))
    if payload != NULL:
        bytes_add(batch, payload.data, payload.length)
        bytes_pad(batch)
        batch.failed |= payload.failed
    if batch.length >= FULL_BATCH:
        batch_flush(&node.tx)
    elif not node.timer_running:
        node.timer_running = True
        eventfd_write(node.wake_fd, 1)


cdef void rpc_make_urgent(Node* node, Rpc* rpc) noexcept nogil:
    cdef Request request = request_of(MAKE_URGENT, 0)
    if not rpc.urgent:
        rpc.urgent, request.values[0] = True, rpc.id
        post(node, &request, NULL, NULL, NULL)


cdef void bulk_abort(Node* node, uint64_t id) noexcept nogil:
    cdef Request request = request_of(ABORT, 0)
    request.values[0] = id
    post(node, &request, NULL, NULL, NULL)


cdef void flush_all() noexcept nogil:
    cdef int at
    for at in range(nodes_added):
        if not nodes[at].lost:
            batch_flush(&nodes[at].tx)


cdef void print_output(const char* text, size_t length) noexcept nogil:
    """Uses write(), because stdio drops its data when a signal interrupts it."""
    cdef sigset_t mask
    cdef ssize_t written
    signals_block(&mask)
    fflush(stdout)
    signals_restore(&mask)
    while length:
        written = write(fileno(stdout), text, length)
        if written < 0 and errno != EINTR:
            return
        text, length = text + max(written, 0), length - max(written, 0)


cdef void handle_completion(Node* node, const Completion* completion) noexcept nogil:
    cdef Rpc* before = NULL
    cdef Rpc* rpc = node.oldest
    if completion.kind == OUTPUT:
        driver_unlock()
        print_output(<const char*>(completion + 1), completion.payload_length)
        driver_lock()
        return
    while rpc != NULL and rpc.id != completion.id:
        before, rpc = rpc, rpc.next
    if rpc == NULL:
        return
    if completion.kind == DONE:
        (&before.next if before != NULL else &node.oldest)[0] = rpc.next
        node.newest = before if node.newest == rpc else node.newest
    rpc.on_completion(rpc.owner, completion, <const char*>(completion + 1))


cdef bint handle_batch(Node* node) noexcept nogil:
    """False if the batch is malformed."""
    cdef size_t at = 0
    cdef const Completion* completion
    while node.rx.length - at >= sizeof(Completion):
        completion = <const Completion*>(node.rx.data + at)
        at += sizeof(Completion)
        if (completion.payload_length > node.rx.length or completion.status > 0
                or padded(completion.payload_length) > node.rx.length - at):
            return False
        handle_completion(node, completion)
        at += padded(completion.payload_length)
    return at == node.rx.length


cdef void node_fail(Node* node, const char* reason) noexcept nogil:
    cdef Completion completion
    snprintf(node.reason, sizeof(node.reason), "the daemon at %s is lost: %s", node.address, reason)
    node.lost = True
    skiff_shutdown(node.tx.endpoint, 0)
    contexts_notify(node, node.reason)
    while node.oldest != NULL:
        completion = completion_of(DONE, node.oldest.id, NODE_LOST)
        handle_completion(node, &completion)


cdef int read_batch(Node* node, double timeout) noexcept nogil:
    node.reading = True
    driver_unlock()
    cdef int result = batch_receive(node.tx.endpoint, &node.rx, timeout)
    driver_lock()
    if result == 0 and not handle_batch(node):
        node_fail(node, "it broke the protocol")
    elif result < 0 and result != -ETIMEDOUT:
        node_fail(node, skiff_last_error())
    node.reading = False
    if result != -ETIMEDOUT and schedule_waiting():
        flush_all()
    signal_change()
    return result


cdef void progress(Node* node, double timeout) noexcept nogil:
    flush_all()
    if node == NULL or node.reading or node.lost:
        await_change()
    else:
        read_batch(node, timeout)


cdef void store_response(void* owner, const Completion* completion,
                         const char* payload) noexcept nogil:
    cdef SyncRpc* call = <SyncRpc*>owner
    memcpy(call.values, completion.values, sizeof(call.values))
    bytes_add(&call.response, payload, completion.payload_length)
    call.status = CL_OUT_OF_HOST_MEMORY if call.response.failed else completion.status
    call.done = completion.kind == DONE


cdef void rpc_start(Node* node, Request request, const Bytes* payload,
                    SyncRpc* call) noexcept nogil:
    memset(call, 0, sizeof(SyncRpc))
    call.node, call.done, call.status = node, node.lost, NODE_LOST
    call.rpc.on_completion, call.rpc.owner = store_response, call
    post(node, &request, NULL, payload, &call.rpc)


cdef int rpc_wait(SyncRpc* call) noexcept nogil:
    while not call.done:
        progress(call.node, SKIFF_FOREVER)
    return call.status


cdef int rpc_call(Node* node, Request request, const Bytes* payload,
                  Bytes* response) noexcept nogil:
    cdef SyncRpc call
    rpc_start(node, request, payload, &call)
    cdef int status = rpc_wait(&call)
    if response != NULL:
        bytes_free(response)
        response[0] = call.response
    else:
        bytes_free(&call.response)
    return status


cdef void* node_thread(void* argument) noexcept nogil:
    cdef Node* node = <Node*>argument
    cdef pollfd[2] entries = [pollfd(skiff_descriptor(node.tx.endpoint), POLLIN, 0),
                              pollfd(node.wake_fd, POLLIN, 0)]
    cdef uint64_t ticked_at = 0, wakeups
    cdef int pause, ready
    driver_lock()
    while not node.lost:
        pause = TICK_MILLISECONDS if node.timer_running else -1
        driver_unlock()
        ready = poll(entries, 2, pause)
        if entries[1].revents:
            eventfd_read(node.wake_fd, &wakeups)
        driver_lock()
        if ready == 0 or entries[0].revents:
            batch_flush(&node.tx)
            node.timer_running, ticked_at = node.last_id != ticked_at, node.last_id
        if entries[0].revents and node.reading:
            await_change()
        elif entries[0].revents and not node.lost:
            read_batch(node, 0)
    driver_unlock()
    return NULL


cdef void ignore(void* context, unsigned state) noexcept nogil:
    pass


cdef int channel_start(Node* node) noexcept nogil:
    cdef skiff_watcher* watcher  # lets a program that only polls detect a frozen daemon
    node.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)
    if node.wake_fd < 0:
        return -errno
    return (min(skiff_descriptor(node.tx.endpoint), 0)
            or skiff_watch(node.tx.endpoint, SKIFF_WATCH_WAITING, ignore, NULL, &watcher)
            or thread_spawn("opencl-node", node_thread, node))
