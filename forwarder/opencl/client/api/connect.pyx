"""Connects to the daemons in `servers`, and finds their devices."""
from libc.errno cimport ENOENT, ETIMEDOUT
from libc.stdint cimport uint8_t, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport atexit
from libc.string cimport strcmp, strdup, strerror

from forwarder.engine cimport connect_service
from forwarder.opencl.client.api.devices cimport device_describe, device_new
from forwarder.opencl.client.core.callbacks cimport callbacks_stop
from forwarder.opencl.client.core.channel cimport (
    SyncRpc, channel_start, node_add, node_at, node_count, rpc_call, rpc_start, rpc_wait,
)
from forwarder.opencl.client.core.objects cimport (
    await_change, driver_lock, driver_unlock, lock_until_return, signal_change,
)
from forwarder.opencl.client.core.types cimport MAX_NODES, Device, Node
from forwarder.opencl.common.batch cimport wait_connected
from forwarder.opencl.common.serialize cimport bytes_add, bytes_free, info_text
from forwarder.opencl.protocol cimport DEVICE, HELLO, OPENCL_CLIENT, Request, request_of
from pyx.includes.api cimport (
    SKIFF_MAX_TEXT, skiff_close, skiff_describe, skiff_endpoint_info, skiff_last_error,
    skiff_settings, skiff_settings_free, skiff_settings_get, skiff_settings_load,
    skiff_settings_number, skiff_settings_set,
)
from pyx.includes.linux cimport pthread_atfork, strsep
from pyx.includes.opencl cimport CL_DEVICE_NAME
from pyx.includes.threads cimport now

cdef enum State:
    UNCONNECTED, CONNECTING, CONNECTED

cdef Bytes roots
cdef State state


cdef bint has_servers() noexcept nogil:
    cdef skiff_settings* settings
    if state != UNCONNECTED or skiff_settings_load(&settings) < 0:
        return state != UNCONNECTED
    cdef bint named = strcmp(skiff_settings_get(settings, "servers"), "none") != 0
    skiff_settings_free(settings)
    return named


cdef void mark_lost(Node* node, const char* reason) noexcept nogil:
    snprintf(node.reason, sizeof(node.reason), "%s", reason)
    node.lost = True


cdef Node* connect_node(const char* address, const char* workspace,
                        skiff_settings* settings) noexcept nogil:
    cdef Node* node = node_add(address)
    if node == NULL:
        return NULL
    if (skiff_settings_set(settings, "workspace", workspace)
            or connect_service(address, settings, OPENCL_CLIENT, &node.tx.endpoint)):
        node.tx.endpoint = NULL
        mark_lost(node, skiff_last_error())
    return node


cdef void send_hello(Node* node, unsigned platform, double deadline, SyncRpc* hello) noexcept nogil:
    cdef skiff_endpoint_info info
    cdef Request request = request_of(HELLO, 0)
    cdef int result
    info.size, request.values[0] = sizeof(info), platform
    if node.tx.endpoint != NULL:
        result = wait_connected(node.tx.endpoint, deadline)
        if result == -ETIMEDOUT:
            mark_lost(node, "it did not answer within server_timeout")
        elif result < 0 or skiff_describe(node.tx.endpoint, &info) < 0:
            mark_lost(node, skiff_last_error())
        elif not info.workspace[0]:
            mark_lost(node, "it is a program's listener, and no daemon; run `skiff serve` there")
        else:
            node.workspace, result = info.workspace, channel_start(node)
            mark_lost(node, strerror(-result))
            node.lost = result < 0
        if node.lost:
            skiff_close(node.tx.endpoint)
    rpc_start(node, request, NULL, hello)


cdef void add_devices(Node* node, SyncRpc* hello) noexcept nogil:
    cdef Request request
    cdef Device* device
    cdef uint64_t index
    if rpc_wait(hello) < 0 and not node.lost:
        bytes_add(&hello.response, "", 1)
        mark_lost(node, hello.response.data or <char*>"out of memory")
    bytes_free(&hello.response)
    for index in range(0 if node.lost else hello.values[1]):
        device = device_new(node, NULL)
        if device == NULL or node.lost:
            return
        request = request_of(DEVICE, device.head.handle)
        request.values[0] = index
        if rpc_call(node, request, NULL, &device.info) == 0:
            device_describe(device)
            bytes_add(&roots, &device, sizeof(device))


cdef void connect_all(skiff_settings* settings) noexcept nogil:
    """Each step runs at all the daemons at once."""
    cdef SyncRpc hellos[MAX_NODES]
    cdef SyncRpc further
    cdef double timeout = skiff_settings_number(settings, "server_timeout")
    cdef double deadline = now() + timeout
    # The nodes point into it.
    cdef char* addresses = strdup(skiff_settings_get(settings, "servers"))
    cdef unsigned platform
    cdef Node* node
    cdef int at
    # A private worker: its standard output becomes ours, and its exit frees our objects.
    while addresses != NULL and strcmp(addresses, "none") != 0:
        connect_node(strsep(&addresses, ","), "private", settings)
    cdef int server_count = node_count()
    for at in range(server_count):
        send_hello(node_at(at), 0, deadline, &hellos[at])
    for at in range(server_count):
        add_devices(node_at(at), &hellos[at])
        for platform in range(1, 0 if node_at(at).lost else <uint8_t>hellos[at].values[0]):
            node = connect_node(node_at(at).address, node_at(at).workspace, settings)
            if node != NULL:
                send_hello(node, platform, now() + timeout, &further)
                add_devices(node, &further)


cdef void in_child() noexcept nogil:
    cdef int at
    callbacks_stop()
    for at in range(node_count()):
        mark_lost(node_at(at), "this process is a forked child")
        node_at(at).inherited = True
    driver_unlock()


cdef const Bytes* root_devices() noexcept nogil:
    global state
    cdef skiff_settings* settings
    if state == UNCONNECTED and skiff_settings_load(&settings) == 0:
        state = CONNECTING
        connect_all(settings)
        skiff_settings_free(settings)
        atexit(callbacks_stop)  # before the engine stops, and the nodes seem lost
        pthread_atfork(driver_lock, driver_unlock, in_child)
        state = CONNECTED
        signal_change()
    while state == CONNECTING:
        await_change()
    return &roots


cdef public int skiff_opencl_report(size_t index, char* address, char* text) noexcept nogil:
    """For `skiff info`: 1 and a device, or 0 and why a daemon has none. ENOENT after the last."""
    lock_until_return()
    cdef const Bytes* devices = root_devices()
    cdef size_t count = devices.length // sizeof(Device*)
    cdef Device* device
    cdef int at
    if index < count:
        device = (<Device**>devices.data)[index]
        snprintf(address, SKIFF_MAX_TEXT, "%s", device.node.address)
        snprintf(text, SKIFF_MAX_TEXT, "%s", info_text(&device.info, CL_DEVICE_NAME, 0))
        return 1
    for at in range(node_count()):
        count += node_at(at).lost
        if index < count:
            snprintf(address, SKIFF_MAX_TEXT, "%s", node_at(at).address)
            snprintf(text, SKIFF_MAX_TEXT, "%s", node_at(at).reason)
            return 0
    return -ENOENT
