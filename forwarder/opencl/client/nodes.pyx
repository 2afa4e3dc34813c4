"""Connects to the daemons in `servers`, and finds their devices."""
from libc.errno cimport ENOENT, ETIMEDOUT
from libc.stdint cimport uint8_t, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport atexit
from libc.string cimport strcmp, strdup, strerror

from forwarder.engine cimport dial_service
from forwarder.opencl.cl cimport CL_DEVICE_NAME
from forwarder.opencl.client.callbacks cimport callbacks_stop
from forwarder.opencl.client.devices cimport device_describe, device_new
from forwarder.opencl.client.exchange cimport Question, ask, ask_finish, ask_start, attend
from forwarder.opencl.client.model cimport MAX_NODES, Device
from forwarder.opencl.client.objects cimport (
    announce_change, await_change, driver_lock, driver_unlock, take_turn,
)
from forwarder.opencl.common.mail cimport mail_await_link
from forwarder.opencl.common.records cimport bytes_add, bytes_free, facts_text
from forwarder.opencl.protocol cimport DEVICE, HELLO, OPENCL_CLIENT, Order, order_of
from pyx.includes.api cimport (
    SKIFF_MAX_TEXT, skiff_close, skiff_describe, skiff_endpoint_info, skiff_last_error,
    skiff_settings, skiff_settings_free, skiff_settings_get, skiff_settings_load,
    skiff_settings_number, skiff_settings_set,
)
from pyx.includes.linux cimport pthread_atfork, strsep
from pyx.includes.threads cimport now


cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll"(uint64_t word)

cdef enum Progress:
    UNCONNECTED, CONNECTING, CONNECTED

cdef Node nodes[MAX_NODES]
cdef int node_count
cdef Bytes roots
cdef Progress progress


cdef bint has_servers() noexcept nogil:
    cdef skiff_settings* settings
    if progress != UNCONNECTED or skiff_settings_load(&settings) < 0:
        return progress != UNCONNECTED
    cdef bint named = strcmp(skiff_settings_get(settings, "servers"), "none") != 0
    skiff_settings_free(settings)
    return named


cdef uint64_t every_node() noexcept nogil:
    return (1ULL << node_count) - 1 if node_count < MAX_NODES else ~0ULL


cdef uint64_t living_nodes() noexcept nogil:
    cdef uint64_t living = 0
    cdef int at
    for at in range(node_count):
        living |= 0 if nodes[at].lost else nodes[at].bit
    return living


cdef Node* node_in(uint64_t set) noexcept nogil:
    return &nodes[lowest_bit(set)]


cdef void give_up(Node* node, const char* reason) noexcept nogil:
    snprintf(node.reason, sizeof(node.reason), "%s", reason)
    node.lost = True


cdef Node* dial(const char* address, const char* workspace,
                skiff_settings* settings) noexcept nogil:
    """It counts as lost until it has been greeted."""
    global node_count
    if node_count == MAX_NODES:
        return NULL
    cdef Node* node = &nodes[node_count]
    node.bit, node.address, node.lost = 1ULL << node_count, address, True
    node_count += 1
    if (skiff_settings_set(settings, "workspace", workspace)
            or dial_service(address, settings, OPENCL_CLIENT, &node.outbox.link)):
        node.outbox.link = NULL
        give_up(node, skiff_last_error())
    return node


cdef void greet(Node* node, unsigned platform, double deadline, Question* hello) noexcept nogil:
    cdef skiff_endpoint_info info
    cdef Order order = order_of(HELLO, 0)
    cdef int result
    info.size, order.values[0] = sizeof(info), platform
    if node.outbox.link != NULL:
        result = mail_await_link(node.outbox.link, deadline)
        if result == -ETIMEDOUT:
            give_up(node, "it did not answer within server_timeout")
        elif result < 0 or skiff_describe(node.outbox.link, &info) < 0:
            give_up(node, skiff_last_error())
        elif not info.workspace[0]:
            give_up(node, "it is a program's listener, and no daemon; run `skiff serve` there")
        else:
            node.workspace, result = info.workspace, attend(node)
            give_up(node, strerror(-result))
            node.lost = result < 0
        if node.lost:
            skiff_close(node.outbox.link)
    ask_start(node, order, NULL, hello)


cdef void add_devices(Node* node, Question* hello) noexcept nogil:
    cdef Order order
    cdef Device* device
    cdef uint64_t index
    if ask_finish(hello) < 0 and not node.lost:
        bytes_add(&hello.reply, "", 1)
        give_up(node, hello.reply.data or <char*>"out of memory")
    bytes_free(&hello.reply)
    for index in range(0 if node.lost else hello.values[1]):
        device = device_new(node, NULL)
        if device == NULL or node.lost:
            return
        order = order_of(DEVICE, device.head.slot)
        order.values[0] = index
        if ask(node, order, NULL, &device.facts) == 0:
            device_describe(device)
            bytes_add(&roots, &device, sizeof(device))


cdef void connect_all(skiff_settings* settings) noexcept nogil:
    """Each step is taken at all the daemons at once."""
    cdef Question hellos[MAX_NODES]
    cdef Question further
    cdef double timeout = skiff_settings_number(settings, "server_timeout")
    cdef double deadline = now() + timeout
    cdef char* addresses = strdup(skiff_settings_get(settings, "servers"))  # the nodes keep it
    cdef unsigned platform
    cdef Node* node
    cdef int at
    # A worker of our own: its standard output becomes ours, and its end frees our objects.
    while addresses != NULL and strcmp(addresses, "none") != 0:
        dial(strsep(&addresses, ","), "private", settings)
    cdef int server_count = node_count
    for at in range(server_count):
        greet(&nodes[at], 0, deadline, &hellos[at])
    for at in range(server_count):
        add_devices(&nodes[at], &hellos[at])
        for platform in range(1, 0 if nodes[at].lost else <uint8_t>hellos[at].values[0]):
            node = dial(nodes[at].address, nodes[at].workspace, settings)
            if node != NULL:
                greet(node, platform, now() + timeout, &further)
                add_devices(node, &further)


cdef void in_child() noexcept nogil:
    cdef int at
    callbacks_stop()
    for at in range(node_count):
        give_up(&nodes[at], "this process is a forked child")
        nodes[at].inherited = True
    driver_unlock()


cdef const Bytes* root_devices() noexcept nogil:
    global progress
    cdef skiff_settings* settings
    if progress == UNCONNECTED and skiff_settings_load(&settings) == 0:
        progress = CONNECTING
        connect_all(settings)
        skiff_settings_free(settings)
        atexit(callbacks_stop)  # before the engine stops, and the nodes seem lost
        pthread_atfork(driver_lock, driver_unlock, in_child)
        progress = CONNECTED
        announce_change()
    while progress == CONNECTING:
        await_change()
    return &roots


cdef public int skiff_opencl_report(size_t index, char* address, char* text) noexcept nogil:
    """For `skiff info`: a device and 1, or else why a daemon has none and 0. ENOENT at the end."""
    take_turn()
    cdef const Bytes* devices = root_devices()
    cdef size_t count = devices.length // sizeof(Device*)
    cdef Device* device
    cdef int at
    if index < count:
        device = (<Device**>devices.data)[index]
        snprintf(address, SKIFF_MAX_TEXT, "%s", device.node.address)
        snprintf(text, SKIFF_MAX_TEXT, "%s", facts_text(&device.facts, CL_DEVICE_NAME, 0))
        return 1
    for at in range(node_count):
        count += nodes[at].lost
        if index < count:
            snprintf(address, SKIFF_MAX_TEXT, "%s", nodes[at].address)
            snprintf(text, SKIFF_MAX_TEXT, "%s", nodes[at].reason)
            return 0
    return -ENOENT
