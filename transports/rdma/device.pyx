"""Finds a usable RDMA port by its IP address, from which librdmacm picks the GID and the MTU."""
from libc.errno cimport ENODEV, ENOMEM, EPERM, errno
from libc.stdio cimport snprintf, sscanf
from libc.stdlib cimport malloc
from libc.string cimport memset, strcmp, strerror
from posix.fcntl cimport F_SETFL, O_NONBLOCK, fcntl
from posix.resource cimport RLIM_INFINITY, getrlimit, rlimit
from posix.types cimport pid_t
from posix.unistd cimport getpid

from pyx.includes.api cimport SKIFF_MAX_TEXT
from pyx.includes.linux cimport (
    AF_INET6, AI_NUMERICHOST, IN6_IS_ADDR_LINKLOCAL, addrinfo, freeaddrinfo, freeifaddrs,
    getaddrinfo, getifaddrs, ifaddrs, sockaddr_in6, sockaddr_storage,
)
from transports.common.addresses cimport INET6_ADDRSTRLEN, address_host, address_text
from transports.common.host cimport engine, fail_errno, setting_unless_auto
from transports.rdma.verbs cimport *


cdef extern from "<sys/utsname.h>" nogil:
    struct utsname:
        char release[65]
    int uname(utsname* names)

cdef extern from "<sys/resource.h>" nogil:
    enum:
        RLIMIT_MEMLOCK

cdef struct OpenDevice:
    OpenDevice* next
    ibv_device* device
    ibv_context* context
    pid_t process

cdef struct PortSearch:
    rdma_event_channel* events
    const char* device
    rdma_cm_id* found
    char reason[SKIFF_MAX_TEXT]  # why the last address that belonged to a device was unusable

cdef OpenDevice* open_devices


cdef int fail_verbs(int code, const char* what) noexcept nogil:
    return fail_errno(code, what, errno)


cdef int fail_memlock(int code, const char* what) noexcept nogil:
    cdef int cause = errno
    cdef rlimit limit
    getrlimit(RLIMIT_MEMLOCK, &limit)
    if cause not in (ENOMEM, EPERM) or limit.rlim_cur == RLIM_INFINITY:
        return fail_verbs(code, what)
    return engine().fail(code, "cannot %s: the limit on locked memory (RLIMIT_MEMLOCK) is %lu KiB; "
                         "raise it with `ulimit -l unlimited`, memlock in "
                         "/etc/security/limits.conf, systemd's LimitMEMLOCK or Docker's --ulimit "
                         "memlock=-1", what, <unsigned long>limit.rlim_cur >> 10)


cdef bint is_fork_safe() noexcept nogil:
    """Before Linux 5.9, copy-on-write after a fork could move the parent off a registered page."""
    cdef utsname names
    cdef int major = 0, minor = 0
    uname(&names)
    sscanf(names.release, "%d.%d", &major, &minor)
    return major > 5 or (major == 5 and minor >= 9) or ibv_fork_init() == 0


cdef int events_open(rdma_event_channel** out) noexcept nogil:
    if not is_fork_safe():
        return engine().fail(ENODEV, "on this kernel a fork would corrupt transfers; set "
                             "RDMAV_FORK_SAFE=1")
    out[0] = rdma_create_event_channel()
    if out[0] == NULL:
        return engine().fail(ENODEV, "a device is listed, but librdmacm cannot use it (%s); that "
                             "takes the rdma_ucm module, access to /dev/infiniband, and the "
                             "package ibverbs-providers", strerror(errno))
    fcntl(out[0].fd, F_SETFL, O_NONBLOCK)
    return 0


cdef bint port_is_usable(PortSearch* search, const rdma_cm_id* id) noexcept nogil:
    cdef const ibv_device* device = id.verbs.device
    cdef ibv_port_attr port
    if search.device != NULL and strcmp(device.name, search.device) != 0:
        return False
    memset(&port, 0, sizeof(port))
    ibv_query_port(id.verbs, id.port_num, &port)
    if device.transport_type != IBV_TRANSPORT_IB:
        snprintf(search.reason, sizeof(search.reason), "%s is neither InfiniBand nor RoCE",
                 device.name)
    elif port.state != IBV_PORT_ACTIVE:
        snprintf(search.reason, sizeof(search.reason), "port %d of %s is %s", id.port_num,
                 device.name, ibv_port_state_str(port.state))
    else:
        return True
    return False


cdef void try_address(PortSearch* search, const sockaddr* address) noexcept nogil:
    cdef sockaddr_storage host
    cdef rdma_cm_id* id = NULL
    # A link-local address means nothing to the peer, whose interfaces have other numbers.
    if (search.found != NULL or address_host(address, &host) == 0
            or (host.ss_family == AF_INET6
                and IN6_IS_ADDR_LINKLOCAL(&(<sockaddr_in6*>&host).sin6_addr))):
        return
    if rdma_create_id(search.events, &id, NULL, RDMA_PS_TCP) < 0:
        snprintf(search.reason, sizeof(search.reason), "librdmacm failed: %s", strerror(errno))
    elif rdma_bind_addr(id, <sockaddr*>&host) == 0 and id.verbs != NULL and port_is_usable(search,
                                                                                           id):
        search.found = id
    else:
        rdma_destroy_id(id)


cdef int try_named_address(PortSearch* search, const char* text) noexcept nogil:
    cdef addrinfo hints
    cdef addrinfo* parsed
    memset(&hints, 0, sizeof(hints))
    hints.ai_flags = AI_NUMERICHOST
    if getaddrinfo(text, NULL, &hints, &parsed) != 0:
        return engine().fail(ENODEV, "rdma_address is '%.100s', which is not an IP address", text)
    try_address(search, parsed.ai_addr)
    freeaddrinfo(parsed)
    return 0


cdef int try_every_address(PortSearch* search, const sockaddr* preferred) noexcept nogil:
    cdef ifaddrs* interfaces
    if getifaddrs(&interfaces) < 0:
        return fail_verbs(ENODEV, "list the network interfaces")
    try_address(search, preferred)
    cdef ifaddrs* each = interfaces
    while each != NULL:
        try_address(search, each.ifa_addr)
        each = each.ifa_next
    freeifaddrs(interfaces)
    return 0


cdef int device_bind(const skiff_settings* settings, const sockaddr* preferred,
                     rdma_event_channel* events, rdma_cm_id** out) noexcept nogil:
    cdef const char* address = setting_unless_auto(settings, "rdma_address")
    cdef PortSearch search
    search.events, search.found, search.reason[0] = events, NULL, 0
    search.device = setting_unless_auto(settings, "rdma_device")
    cdef int result = (try_named_address(&search, address) if address != NULL
                       else try_every_address(&search, preferred))
    out[0] = search.found
    if result < 0 or search.found != NULL:
        return result
    if search.reason[0]:
        return engine().fail(ENODEV, "%s", search.reason)
    if address == NULL and search.device == NULL:
        return engine().fail(ENODEV, "a device is listed, but none is up with an IP address (on "
                             "InfiniBand that takes IPoIB)")
    return engine().fail(ENODEV, "no device is up with rdma_device '%.100s' and rdma_address "
                         "'%.100s'; `rdma link` and `ip address` show what there is",
                         engine().setting(settings, "rdma_device"),
                         engine().setting(settings, "rdma_address"))


cdef void device_describe(rdma_cm_id* id, char* text, size_t capacity) noexcept nogil:
    cdef char address[INET6_ADDRSTRLEN]
    cdef ibv_port_attr port
    cdef const char* layer = "InfiniBand"
    ibv_query_port(id.verbs, id.port_num, &port)
    if port.link_layer == IBV_LINK_LAYER_ETHERNET:
        layer = "Ethernet"
    snprintf(text, capacity, "%s port %d, %s, %s, MTU %d, largest message %u", id.verbs.device.name,
             id.port_num, layer, address_text(rdma_get_local_addr(id), address),
             128 << port.active_mtu, port.max_msg_sz)


cdef ibv_context* device_context(const rdma_cm_id* id) noexcept nogil:
    # Not librdmacm's, which in a forked child is the parent's and lacks its mappings.
    global open_devices
    cdef OpenDevice* each = open_devices
    while each != NULL:
        if each.device == id.verbs.device and each.process == getpid():
            return each.context
        each = each.next
    cdef ibv_context* context = ibv_open_device(id.verbs.device)
    each = <OpenDevice*>malloc(sizeof(OpenDevice)) if context != NULL else NULL
    if each != NULL:
        each[0] = OpenDevice(open_devices, id.verbs.device, context, getpid())
        open_devices = each
    return context
