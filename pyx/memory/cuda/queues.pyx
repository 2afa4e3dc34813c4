"""Skiff's own CUDA streams. A batch of launches that repeats, as a chain's does, becomes a CUDA
graph, which starts in the time of one launch."""
from libc.errno cimport EINVAL
from libc.stdlib cimport calloc
from libc.string cimport memcmp, memcpy

from pyx.base.errors cimport fail, fail_memory
from pyx.memory.cuda.api cimport (
    CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, CU_STREAM_NON_BLOCKING,
    KernelNode, cu, cuda_check, cuda_explain,
)
from pyx.memory.cuda.context cimport PRIMARY, SavedContext, cuda_enter_context, cuda_leave_with
from pyx.memory.cuda.modules cimport MAX_ARGUMENTS, function_handle
from pyx.memory.cuda.work_context cimport cuda_enter_for_work
from pyx.memory.memory_ops cimport Device

cdef enum:
    BATCH_WORDS = 512
    CACHED_BATCHES = 8
    GRAPH_THRESHOLD = 3  # times that a batch has been seen

cdef struct Batch:
    size_t length  # in words
    uint64_t words[BATCH_WORDS]
    int times_seen
    void* graph

cdef struct Queue:
    Device* device
    void* streams[2]  # for each context; NULL until it is needed
    int which  # the context that has its latest work
    bint batching
    Batch pending
    Batch cache[CACHED_BATCHES]
    unsigned insertions


cdef inline size_t words_of(const Launch* launch) noexcept nogil:
    return sizeof(Launch) // sizeof(uint64_t) + launch.argument_count


cdef int fill_node(KernelNode* node, const Launch* launch, int which,
                   void** arguments) noexcept nogil:
    cdef uint64_t at
    for at in range(launch.argument_count):
        arguments[at] = <uint64_t*>(launch + 1) + at
    node[0] = KernelNode(NULL, launch.groups[0], launch.groups[1], launch.groups[2],
                         launch.group[0], launch.group[1], launch.group[2], launch.shared_bytes,
                         arguments, NULL)
    return function_handle(<Function*>launch.function, which, launch.shared_bytes, &node.function)


cdef int submit(const Queue* queue, const Launch* launch) noexcept nogil:
    cdef void* arguments[MAX_ARGUMENTS]
    cdef KernelNode node
    cdef int status = fill_node(&node, launch, queue.which, arguments)
    if status < 0:
        return status
    status = cu().LaunchKernel(node.function, node.groups_x, node.groups_y, node.groups_z, node.x,
                               node.y, node.z, node.shared_bytes, <void*>queue.streams[queue.which],
                               arguments, NULL)
    if status == CUDA_ERROR_INVALID_VALUE or status == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
        return fail(EINVAL, "CUDA refused a launch in groups of %u x %u x %u (%s); this kernel "
                    "can have %d threads in a group", node.x, node.y, node.z, cuda_explain(status),
                    launch.function.max_threads)
    return cuda_check(status, "launch a kernel")


cdef int submit_pending(Queue* queue) noexcept nogil:
    cdef size_t at = 0
    cdef int result = 0
    while at < queue.pending.length and result == 0:
        result = submit(queue, <Launch*>&queue.pending.words[at])
        at += words_of(<Launch*>&queue.pending.words[at])
    queue.batching, queue.pending.length = False, 0
    return result


cdef void* graph_of(const Batch* batch) noexcept nogil:
    """Node by node: capturing a stream would make the program's own device-wide waits fail."""
    cdef void* arguments[MAX_ARGUMENTS]
    cdef void* definition = NULL
    cdef void* graph = NULL
    cdef void* last = NULL
    cdef void* previous
    cdef KernelNode node
    cdef size_t at = 0
    cdef int status = cu().GraphCreate(&definition, 0)
    if status != 0:
        return NULL
    while at < batch.length and status == 0:
        previous = last
        status = (fill_node(&node, <Launch*>&batch.words[at], PRIMARY, arguments)
                  or cu().GraphAddKernelNode(&last, definition, &previous if at else NULL, at > 0,
                                             &node))
        at += words_of(<Launch*>&batch.words[at])
    status = status or cu().GraphInstantiateWithFlags(&graph, definition, 0)
    cu().GraphDestroy(definition)
    return graph if status == 0 else NULL


cdef Batch* look_up_pending(Queue* queue) noexcept nogil:
    """Finds the pending batch in the cache, or adds it in place of the oldest."""
    cdef size_t size = queue.pending.length * sizeof(uint64_t)
    cdef Batch* batch
    cdef int at
    for at in range(CACHED_BATCHES):
        batch = &queue.cache[at]
        if (batch.length == queue.pending.length
                and memcmp(batch.words, queue.pending.words, size) == 0):
            return batch
    batch = &queue.cache[queue.insertions % CACHED_BATCHES]
    queue.insertions += 1
    if batch.graph != NULL:
        cu().GraphExecDestroy(batch.graph)
    batch.length, batch.times_seen, batch.graph = queue.pending.length, 0, NULL
    memcpy(batch.words, queue.pending.words, size)
    return batch


cdef int flush_pending(Queue* queue) noexcept nogil:
    cdef Batch* batch = look_up_pending(queue) if queue.which == PRIMARY else NULL
    if batch != NULL and batch.times_seen < GRAPH_THRESHOLD:
        batch.times_seen += 1
        batch.graph = graph_of(batch) if batch.times_seen == GRAPH_THRESHOLD else NULL
    if batch == NULL or batch.graph == NULL:
        return submit_pending(queue)
    queue.batching, queue.pending.length = False, 0
    return cuda_check(cu().GraphLaunch(batch.graph, queue.streams[PRIMARY]),
                      "launch a chain's kernels")


cdef int synchronize(Queue* queue) noexcept nogil:
    cdef SavedContext saved
    if queue.streams[queue.which] == NULL:
        return 0
    return cuda_enter_context(queue.device, queue.which, &saved) or cuda_leave_with(
        &saved, cuda_check(cu().StreamSynchronize(queue.streams[queue.which]),
                           "finish a copy or a kernel"))


cdef int enter_stream(Queue* queue, SavedContext* saved) noexcept nogil:
    cdef int result = cuda_enter_for_work(queue.device, saved)
    if result < 0:
        return result
    if saved.which != queue.which:
        result, queue.which = synchronize(queue), saved.which
    if result == 0 and queue.streams[queue.which] == NULL:
        result = cuda_check(cu().StreamCreate(&queue.streams[queue.which], CU_STREAM_NON_BLOCKING),
                            "make a stream")
    return cuda_leave_with(saved, result) if result < 0 else 0


cdef int queue_launch(void* handle, const Launch* launch) noexcept nogil:
    cdef Queue* queue = <Queue*>handle
    cdef SavedContext saved
    if not queue.batching or queue.pending.length + words_of(launch) > BATCH_WORDS:
        return enter_stream(queue, &saved) or cuda_leave_with(
            &saved, submit_pending(queue) or submit(queue, launch))
    memcpy(&queue.pending.words[queue.pending.length], launch, words_of(launch) * sizeof(uint64_t))
    queue.pending.length += words_of(launch)
    return 0


cdef int queue_enter(void* handle, SavedContext* saved, void** stream) noexcept nogil:
    cdef Queue* queue = <Queue*>handle
    cdef int result = enter_stream(queue, saved)
    if result < 0:
        return result
    stream[0], result = queue.streams[queue.which], submit_pending(queue)
    return cuda_leave_with(saved, result) if result < 0 else 0


cdef int open_queue(Device* device, void** out) noexcept nogil:
    cdef Queue* queue = <Queue*>calloc(1, sizeof(Queue))
    if queue == NULL:
        return fail_memory()
    queue.device, out[0] = device, queue
    return 0


cdef void gather(void* queue) noexcept nogil:
    (<Queue*>queue).batching = True


cdef int finish(Device* device, void* handle) noexcept nogil:
    cdef Queue* queue = <Queue*>handle
    cdef SavedContext saved
    cdef int result = 0
    if queue.pending.length > 0:
        result = enter_stream(queue, &saved) or cuda_leave_with(&saved, flush_pending(queue))
    queue.batching, queue.pending.length = False, 0
    return synchronize(queue) or result


cdef void cuda_add_queues(MemoryOps* ops) noexcept nogil:
    ops.open_queue = open_queue
    ops.gather = gather
    ops.finish = finish
