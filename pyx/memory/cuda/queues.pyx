"""Our own streams. A run of launches that keeps coming back, as a chain's does, becomes a graph,
which starts in the time of one launch."""
from libc.errno cimport EINVAL
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy

from pyx.base.errors cimport fail, fail_memory
from pyx.memory.cuda.api cimport (
    CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, CU_STREAM_NON_BLOCKING,
    KernelNode, cu, cuda_check, cuda_explain,
)
from pyx.memory.cuda.context cimport Visit, cuda_enter, cuda_leave
from pyx.memory.memory_ops cimport Device

cdef enum:
    RUN_WORDS = 512
    KNOWN_RUNS = 8
    GRAPH_THRESHOLD = 3  # sightings

cdef struct Run:
    size_t length  # in words
    uint64_t words[RUN_WORDS]
    int sightings
    void* graph

cdef struct Queue:
    void* stream
    bint gathering
    Run held
    Run known[KNOWN_RUNS]
    unsigned learnt


cdef inline size_t words_of(const Launch* launch) noexcept nogil:
    return sizeof(Launch) // sizeof(uint64_t) + launch.argument_count


cdef KernelNode node_of(const Launch* launch, void** arguments) noexcept nogil:
    cdef uint64_t at
    for at in range(launch.argument_count):
        arguments[at] = <uint64_t*>(launch + 1) + at
    return KernelNode(<void*>launch.function, launch.groups[0], launch.groups[1], launch.groups[2],
                      launch.group[0], launch.group[1], launch.group[2], launch.shared_bytes,
                      arguments, NULL)


cdef int submit(const Queue* queue, const Launch* launch) noexcept nogil:
    cdef void* arguments[MAX_ARGUMENTS]
    cdef KernelNode node = node_of(launch, arguments)
    cdef int status = cu().LaunchKernel(node.function, node.groups_x, node.groups_y, node.groups_z,
                                        node.x, node.y, node.z, node.shared_bytes,
                                        <void*>queue.stream, arguments, NULL)
    if status == CUDA_ERROR_INVALID_VALUE or status == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
        return fail(EINVAL, "CUDA refused a launch in groups of %u x %u x %u (%s); this kernel "
                    "can have %d threads in a group", node.x, node.y, node.z,
                    cuda_explain(status), launch.most_threads)
    return cuda_check(status, "launch a kernel")


cdef int submit_held(Queue* queue) noexcept nogil:
    cdef size_t at = 0
    cdef int result = 0
    while at < queue.held.length and result == 0:
        result = submit(queue, <Launch*>&queue.held.words[at])
        at += words_of(<Launch*>&queue.held.words[at])
    queue.gathering, queue.held.length = False, 0
    return result


cdef void* graph_of(const Run* run) noexcept nogil:
    """Node by node: capturing a stream would make the program's own device-wide waits fail."""
    cdef void* arguments[MAX_ARGUMENTS]
    cdef void* plan = NULL
    cdef void* graph = NULL
    cdef void* last = NULL
    cdef void* previous
    cdef KernelNode node
    cdef size_t at = 0
    cdef int status = cu().GraphCreate(&plan, 0)
    if status != 0:
        return NULL
    while at < run.length and status == 0:
        node, previous = node_of(<Launch*>&run.words[at], arguments), last
        status = cu().GraphAddKernelNode(&last, plan, &previous if at else NULL, at > 0, &node)
        at += words_of(<Launch*>&run.words[at])
    status = status or cu().GraphInstantiateWithFlags(&graph, plan, 0)
    cu().GraphDestroy(plan)
    return graph if status == 0 else NULL


cdef Run* recognise(Queue* queue) noexcept nogil:
    """The known run that is held. A new one takes the place of the oldest."""
    cdef size_t size = queue.held.length * sizeof(uint64_t)
    cdef Run* run
    cdef int at
    for at in range(KNOWN_RUNS):
        run = &queue.known[at]
        if run.length == queue.held.length and memcmp(run.words, queue.held.words, size) == 0:
            return run
    run = &queue.known[queue.learnt % KNOWN_RUNS]
    queue.learnt += 1
    if run.graph != NULL:
        cu().GraphExecDestroy(run.graph)
    run.length, run.sightings, run.graph = queue.held.length, 0, NULL
    memcpy(run.words, queue.held.words, size)
    return run


cdef int release_held(Queue* queue) noexcept nogil:
    cdef Run* run = recognise(queue) if queue.held.length > 0 else NULL
    if run != NULL and run.sightings < GRAPH_THRESHOLD:
        run.sightings += 1
        run.graph = graph_of(run) if run.sightings == GRAPH_THRESHOLD else NULL
    if run == NULL or run.graph == NULL:
        return submit_held(queue)
    queue.gathering, queue.held.length = False, 0
    return cuda_check(cu().GraphLaunch(run.graph, queue.stream), "launch a chain's kernels")


cdef int queue_launch(void* handle, const Launch* launch) noexcept nogil:
    cdef Queue* queue = <Queue*>handle
    if not queue.gathering or queue.held.length + words_of(launch) > RUN_WORDS:
        return submit_held(queue) or submit(queue, launch)
    memcpy(&queue.held.words[queue.held.length], launch, words_of(launch) * sizeof(uint64_t))
    queue.held.length += words_of(launch)
    return 0


cdef int queue_stream(void* queue, void** stream) noexcept nogil:
    stream[0] = (<Queue*>queue).stream
    return submit_held(<Queue*>queue)


cdef int open_queue(Device* device, void** out) noexcept nogil:
    cdef Visit visit
    cdef Queue* queue = <Queue*>calloc(1, sizeof(Queue))
    cdef int result = cuda_enter(device, &visit) if queue != NULL else fail_memory()
    if result == 0:
        result = cuda_check(cu().StreamCreate(&queue.stream, CU_STREAM_NON_BLOCKING),
                            "make a stream")
        cuda_leave(&visit)
    if result == 0:
        out[0] = queue
    else:
        free(queue)
    return result


cdef void gather(void* queue) noexcept nogil:
    (<Queue*>queue).gathering = True


cdef int finish(Device* device, void* handle) noexcept nogil:
    cdef Queue* queue = <Queue*>handle
    cdef Visit visit
    cdef int result = cuda_enter(device, &visit)
    if result == 0:
        result = release_held(queue)
        result = cuda_check(cu().StreamSynchronize(queue.stream),
                            "finish a copy or a kernel") or result
        cuda_leave(&visit)
    return result


cdef void cuda_add_queues(MemoryOps* ops) noexcept nogil:
    ops.open_queue = open_queue
    ops.gather = gather
    ops.finish = finish
