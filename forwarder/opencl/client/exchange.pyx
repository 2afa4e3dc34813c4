"""Orders to a node, in batches, and its notices. A thread that waits reads them itself."""
from libc.errno cimport EINTR, ETIMEDOUT, errno
from libc.stdint cimport uint64_t
from libc.stdio cimport fflush, snprintf, stdout
from libc.string cimport memcpy, memset
from posix.signal cimport sigset_t
from posix.stdio cimport fileno
from posix.unistd cimport write

from forwarder.opencl.cl cimport CL_OUT_OF_HOST_MEMORY, NODE_LOST
from forwarder.opencl.client.contexts cimport contexts_tell
from forwarder.opencl.client.nodes cimport every_node, node_in
from forwarder.opencl.client.objects cimport (
    announce_change, await_change, driver_lock, driver_unlock,
)
from forwarder.opencl.client.schedule cimport advance
from forwarder.opencl.common.mail cimport mail_receive, outbox_flush
from forwarder.opencl.common.records cimport bytes_add, bytes_free, bytes_pad, padded
from forwarder.opencl.protocol cimport (
    ABORT, DONE, OUTPUT, REPORTED, URGENT, WATCH, Notice, notice_of, order_of,
)
from pyx.includes.api cimport (
    SKIFF_FOREVER, SKIFF_WATCH_WAITING, skiff_descriptor, skiff_last_error, skiff_shutdown,
    skiff_watch, skiff_watcher,
)
from pyx.includes.linux cimport (
    EFD_CLOEXEC, EFD_NONBLOCK, POLLIN, eventfd, eventfd_read, eventfd_write, poll, pollfd,
)
from pyx.includes.threads cimport signals_block, signals_restore, thread_spawn

cdef enum:
    FULL_BATCH = 16 << 10
    TICK_MILLISECONDS = 1  # the longest that an order waits for its batch to fill
    MOST_UNWATCHED = 256   # which bounds what both sides keep of commands that have ended


cdef void post(Node* node, Order* order, const uint64_t* waits, const Bytes* tail,
               Errand* errand) noexcept nogil:
    cdef Bytes* batch = &node.outbox.batch
    if node.lost:
        return
    node.last_id += 1
    order.id, order.tail_length = node.last_id, tail.length if tail != NULL else 0
    if errand != NULL:
        errand.id, errand.next = order.id, NULL
        errand.urgent |= order.id - node.last_urgent_id > MOST_UNWATCHED
        node.last_urgent_id = order.id if errand.urgent else node.last_urgent_id
        order.traits |= REPORTED | (URGENT if errand.urgent else 0)
        (&node.newest.next if node.oldest != NULL else &node.oldest)[0] = errand
        node.newest = errand
    bytes_add(batch, order, sizeof(Order))
    bytes_add(batch, waits, order.wait_count * sizeof(uint64_t))
    if tail != NULL:
        bytes_add(batch, tail.data, tail.length)
        bytes_pad(batch)
        batch.failed |= tail.failed
    if batch.length >= FULL_BATCH:
        outbox_flush(&node.outbox)
    elif not node.ticking:
        node.ticking = True
        eventfd_write(node.bell, 1)


cdef void watch(Node* node, Errand* errand) noexcept nogil:
    cdef Order order = order_of(WATCH, 0)
    if not errand.urgent:
        errand.urgent, order.values[0] = True, errand.id
        post(node, &order, NULL, NULL, NULL)


cdef void abort_haul(Node* node, uint64_t id) noexcept nogil:
    cdef Order order = order_of(ABORT, 0)
    order.values[0] = id
    post(node, &order, NULL, NULL, NULL)


cdef void flush_all() noexcept nogil:
    cdef uint64_t nodes = every_node()
    while nodes:
        if not node_in(nodes).lost:
            outbox_flush(&node_in(nodes).outbox)
        nodes &= nodes - 1


cdef void print_output(const char* text, size_t length) noexcept nogil:
    """stdio drops what a signal keeps it from writing."""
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


cdef void hear(Node* node, const Notice* notice) noexcept nogil:
    cdef Errand* before = NULL
    cdef Errand* errand = node.oldest
    if notice.kind == OUTPUT:
        driver_unlock()
        print_output(<const char*>(notice + 1), notice.tail_length)
        driver_lock()
        return
    while errand != NULL and errand.id != notice.id:
        before, errand = errand, errand.next
    if errand == NULL:
        return
    if notice.kind == DONE:
        (&before.next if before != NULL else &node.oldest)[0] = errand.next
        node.newest = before if node.newest == errand else node.newest
    errand.heard(errand.owner, notice, <const char*>(notice + 1))


cdef bint hear_batch(Node* node) noexcept nogil:
    """False if it is malformed."""
    cdef size_t at = 0
    cdef const Notice* notice
    while node.inbox.length - at >= sizeof(Notice):
        notice = <const Notice*>(node.inbox.data + at)
        at += sizeof(Notice)
        if (notice.tail_length > node.inbox.length or notice.status > 0
                or padded(notice.tail_length) > node.inbox.length - at):
            return False
        hear(node, notice)
        at += padded(notice.tail_length)
    return at == node.inbox.length


cdef void node_lose(Node* node, const char* reason) noexcept nogil:
    cdef Notice notice
    snprintf(node.reason, sizeof(node.reason), "the daemon at %s is lost: %s", node.address, reason)
    node.lost = True
    skiff_shutdown(node.outbox.link, 0)
    contexts_tell(node, node.reason)
    while node.oldest != NULL:
        notice = notice_of(DONE, node.oldest.id, NODE_LOST)
        hear(node, &notice)


cdef int read_batch(Node* node, double timeout) noexcept nogil:
    node.reading = True
    driver_unlock()
    cdef int result = mail_receive(node.outbox.link, &node.inbox, timeout)
    driver_lock()
    if result == 0 and not hear_batch(node):
        node_lose(node, "it broke the protocol")
    elif result < 0 and result != -ETIMEDOUT:
        node_lose(node, skiff_last_error())
    node.reading = False
    if result != -ETIMEDOUT and advance():
        flush_all()
    announce_change()
    return result


cdef void pump(Node* node, double timeout) noexcept nogil:
    flush_all()
    if node == NULL or node.reading or node.lost:
        await_change()
    else:
        read_batch(node, timeout)


cdef void take_answer(void* asked, const Notice* notice, const char* tail) noexcept nogil:
    cdef Question* question = <Question*>asked
    memcpy(question.values, notice.values, sizeof(question.values))
    bytes_add(&question.reply, tail, notice.tail_length)
    question.status = CL_OUT_OF_HOST_MEMORY if question.reply.failed else notice.status
    question.answered = notice.kind == DONE


cdef void ask_start(Node* node, Order order, const Bytes* tail, Question* question) noexcept nogil:
    memset(question, 0, sizeof(Question))
    question.node, question.answered, question.status = node, node.lost, NODE_LOST
    question.errand.heard, question.errand.owner = take_answer, question
    post(node, &order, NULL, tail, &question.errand)


cdef int ask_finish(Question* question) noexcept nogil:
    while not question.answered:
        pump(question.node, SKIFF_FOREVER)
    return question.status


cdef int ask(Node* node, Order order, const Bytes* tail, Bytes* reply) noexcept nogil:
    cdef Question question
    ask_start(node, order, tail, &question)
    cdef int status = ask_finish(&question)
    if reply != NULL:
        bytes_free(reply)
        reply[0] = question.reply
    else:
        bytes_free(&question.reply)
    return status


cdef void* stand_by(void* attended) noexcept nogil:
    cdef Node* node = <Node*>attended
    cdef pollfd[2] entries = [pollfd(skiff_descriptor(node.outbox.link), POLLIN, 0),
                              pollfd(node.bell, POLLIN, 0)]
    cdef uint64_t ticked_at = 0, rings
    cdef int pause, ready
    driver_lock()
    while not node.lost:
        pause = TICK_MILLISECONDS if node.ticking else -1
        driver_unlock()
        ready = poll(entries, 2, pause)
        if entries[1].revents:
            eventfd_read(node.bell, &rings)
        driver_lock()
        if ready == 0 or entries[0].revents:
            outbox_flush(&node.outbox)
            node.ticking, ticked_at = node.last_id != ticked_at, node.last_id
        if entries[0].revents and node.reading:
            await_change()
        elif entries[0].revents and not node.lost:
            read_batch(node, 0)
    driver_unlock()
    return NULL


cdef void ignore(void* context, unsigned state) noexcept nogil:
    pass


cdef int attend(Node* node) noexcept nogil:
    cdef skiff_watcher* watcher  # so that a program which only polls also learns of a frozen daemon
    node.bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)
    if node.bell < 0:
        return -errno
    return (min(skiff_descriptor(node.outbox.link), 0)
            or skiff_watch(node.outbox.link, SKIFF_WATCH_WAITING, ignore, NULL, &watcher)
            or thread_spawn("opencl-node", stand_by, node))
