"""Opens a UCP context, with Skiff's defaults for the UCX settings that the user has not set."""
from libc.errno cimport EMFILE, ENODEV
from libc.stdio cimport FILE, fclose, snprintf
from libc.stdlib cimport free, getenv
from libc.string cimport memset, strchr, strcmp, strcpy, strcspn, strlen, strncmp, strrchr, strstr
from posix.stdio cimport open_memstream

from pyx.includes.atomic cimport atomic_add
from pyx.includes.limits cimport free_descriptors
from pyx.includes.rdma_devices cimport glob, glob_t, globfree
from transports.common.addresses cimport interface_of
from transports.common.host cimport engine, fail_memory
from transports.ucx.library cimport library_fail, library_is_release
from transports.ucx.ucp cimport *


cdef enum:
    DESCRIPTORS_NEEDED = 32
    LIST_CAPACITY = 1024

cdef size_t request_size  # UCX 1.13's


# UCX carries out any put that arrives at its TCP port, from anyone and to any address, even with
# RMA off. So the port stays closed unless the user asks for it in UCX_TLS.

cdef bint is_tcp(const char* item) noexcept nogil:
    """Tests a list's first item. A backslash turns aliases off, and :aux limits it to wireup."""
    item += item[0] == c'\\'
    return strncmp(item, "tcp", 3) == 0 and strcspn(item, ",:") == 3


cdef const char* after_first(const char* items) noexcept nogil:
    items += strcspn(items, ",")
    return items + (items[0] != 0)


cdef bint tcp_is_requested() noexcept nogil:
    cdef const char* items = getenv("UCX_TLS")
    if items == NULL or items[0] == c'^':
        return False
    while items[0] and not is_tcp(items):
        items = after_first(items)
    return items[0] != 0


cdef void write_without_tcp(const char* items, char* out) noexcept nogil:
    cdef bint denies = items[0] == c'^'
    # A transport that is denied may still serve as an auxiliary one.
    strcpy(out, "^tcp,tcp:aux")
    if strcmp(items, "all") == 0:
        return
    if not denies:
        out[0] = 0
    items += denies
    while items[0]:
        if not is_tcp(items):
            snprintf(out + strlen(out), LIST_CAPACITY - strlen(out), "%.*s%.*s", out[0] != 0, ",",
                     <int>strcspn(items, ","), items)
        items = after_first(items)


cdef int tcp_exclude(Library* ucx, ucp_config_t* config) noexcept nogil:
    """The list may come from one of UCX's files, and UCX shows it only by printing."""
    cdef char items[LIST_CAPACITY]
    cdef char* report = NULL
    cdef size_t length
    cdef FILE* stream = open_memstream(&report, &length)
    if stream == NULL:
        return fail_memory()
    ucp_config_print(ucx, config, stream, NULL, UCS_CONFIG_PRINT_CONFIG)
    fclose(stream)
    cdef char* line = strstr(report, "\nUCX_TLS=") if report != NULL else NULL
    if line != NULL:
        line += strlen("\nUCX_TLS=")
        line[strcspn(line, "\n")] = 0
    write_without_tcp(line if line != NULL else <char*>"all", items)
    free(report)
    cdef ucs_status_t status = ucp_config_modify(ucx, config, "TLS", items)
    return 0 if status == UCS_OK else library_fail(ucx, ENODEV, "disable its tcp transport", status)


# Call it before creating a worker, since that opens the port.
cdef int tcp_check_excluded(Library* ucx, ucp_context* context) noexcept nogil:
    """Releases differ in how they read a list, and another might give tcp an alias."""
    cdef char* report = NULL
    cdef size_t length
    cdef FILE* stream = open_memstream(&report, &length)
    if stream == NULL:
        return fail_memory()
    ucp_context_print_info(ucx, context, stream)
    fclose(stream)
    cdef bint has_tcp = report == NULL or strstr(report, " tcp/") != NULL
    free(report)
    return (engine().fail(ENODEV,
                          "UCX would open its TCP port, although UCX_TLS does not ask for tcp")
            if has_tcp else 0)


# The context

cdef void clear_request(void* end) noexcept nogil:
    """UCX 1.13 does not initialise the datatype of a put's acknowledgement. If one is still queued
    for a stopped peer when the endpoint closes, UCX would act on stale heap contents."""
    memset(<char*>end - request_size, 0, request_size)


cdef void note_request_size(Library* ucx, ucp_context* context) noexcept nogil:
    global request_size
    cdef ucp_context_attr_t attributes
    attributes.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE
    if ucp_context_query(ucx, context, &attributes) == UCS_OK:
        request_size = attributes.request_size


cdef void set_default(Library* ucx, ucp_config_t* config, const char* variable,
                      const char* value) noexcept nogil:
    if getenv(variable) == NULL:
        ucp_config_modify(ucx, config, variable + strlen("UCX_"), value)
        ucx_last_error[0] = 0


cdef void add_rdma_ports(char* devices, size_t capacity) noexcept nogil:
    cdef glob_t ports
    cdef const char* device
    cdef size_t at, used
    if glob("/sys/class/infiniband/*/ports/*", 0, NULL, &ports) == 0:
        for at in range(ports.gl_pathc):
            device, used = ports.gl_pathv[at] + strlen("/sys/class/infiniband/"), strlen(devices)
            snprintf(devices + used, capacity - used, "%.*s%.*s:%s", used > 0, ",",
                     <int>(strchr(device, ord("/")) - device), device,
                     strrchr(device, ord("/")) + 1)
    globfree(&ports)


cdef void configure(Library* ucx, ucp_config_t* config, const sockaddr* local,
                    unsigned caps) noexcept nogil:
    cdef char devices[2048]
    # UCX listens for TCP on each interface that it may use.
    devices[0] = 0
    if caps & NO_TCP or (local != NULL and interface_of(local, devices, sizeof(devices))):
        add_rdma_ports(devices, sizeof(devices))
        set_default(ucx, config, "UCX_NET_DEVICES", devices)
    if not caps & SHARED_MEMORY:
        ucp_config_modify(ucx, config, "SHM_DEVICES", "")
    # Handling a peer's failure would otherwise rule out shared memory.
    set_default(ucx, config, "UCX_MM_ERROR_HANDLING", "y")
    set_default(ucx, config, "UCX_KEEPALIVE_INTERVAL", "inf")  # the engine watches the peer
    # Without keepalive, UCX would follow a late message's pointer to an endpoint that has gone.
    set_default(ucx, config, "UCX_PROTO_INDIRECT_ID", "on")


cdef int check_descriptors() noexcept nogil:
    """UCX aborts the process if it runs out of them while it starts."""
    if free_descriptors() >= DESCRIPTORS_NEEDED:
        return 0
    return engine().fail(EMFILE, "UCX needs %d free descriptors", DESCRIPTORS_NEEDED)


cdef int context_open(Library* ucx, const sockaddr* local, unsigned caps,
                      ucp_context** out) noexcept nogil:
    cdef ucp_config_t* config
    cdef ucp_params_t params
    if check_descriptors() < 0:
        return -EMFILE
    cdef ucs_status_t status = ucp_config_read(ucx, NULL, NULL, &config)
    if status != UCS_OK:
        return library_fail(ucx, ENODEV, "read its settings", status)
    configure(ucx, config, local, caps)
    cdef bint excludes_tcp = not tcp_is_requested()
    cdef int result = tcp_exclude(ucx, config) if excludes_tcp else 0
    if result < 0:
        ucp_config_release(ucx, config)
        return result
    cdef bint clears_requests = library_is_release(ucx, "1.13.0")
    params.field_mask = UCP_PARAM_FIELD_FEATURES | (UCP_PARAM_FIELD_REQUEST_INIT if clears_requests
                                                    else 0)
    params.request_init = clear_request
    params.features = (UCP_FEATURE_AM | UCP_FEATURE_WAKEUP
                       | (UCP_FEATURE_RMA if caps & (SHARED_MEMORY | RDMA_DEVICES) else 0))
    status = ucp_init_version(ucx, UCP_API_MAJOR, UCP_API_MINOR, &params, config, out)
    ucp_config_release(ucx, config)
    if status != UCS_OK:
        return library_fail(ucx, ENODEV, "start", status)
    if clears_requests:
        note_request_size(ucx, out[0])
    atomic_add(&ucx.contexts, 1)
    result = tcp_check_excluded(ucx, out[0]) if excludes_tcp else 0
    if result < 0:
        context_close(ucx, out[0])
        out[0] = NULL
    return result


cdef void context_close(Library* ucx, ucp_context* context) noexcept nogil:
    ucp_cleanup(ucx, context)
    atomic_add(&ucx.contexts, -1)
