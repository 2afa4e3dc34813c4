"""The udp and fabric transports, on libfabric. udp fixes the provider; fabric reads a setting."""
from libc.errno cimport ENODEV
from libc.stdio cimport snprintf
from libc.string cimport memcpy, strcmp, strncmp

from pyx.includes.api cimport skiff_settings
from pyx.includes.transport_api cimport (
    SKIFF_LINK_DRIVEN, SKIFF_LINK_KEEPALIVE, SKIFF_MAX_OFFER, skiff_host, skiff_link_setup,
    skiff_transport,
)
from transports.common.addresses cimport INET6_ADDRSTRLEN, address_text
from transports.common.channel cimport channel_recv, channel_send
from transports.common.host cimport engine, fail_malformed, plugin_init
from transports.fabric.libfabric cimport FI_MAJOR, FI_MINOR, fi_info
from transports.fabric.library cimport library, library_find, library_load
from transports.fabric.link cimport (
    Link, link_arm, link_close, link_establish, link_join, link_open, link_progress,
)

cdef enum:
    MAX_PROVIDER_NAME = 64  # a wireup message is this name, and then the endpoint's address


cdef const char* provider_of(const char* name, const skiff_settings* settings) noexcept nogil:
    if strcmp(name, "udp") == 0:
        return "udp;ofi_rxd"
    return engine().setting(settings, "fabric_provider")


cdef int probe(const skiff_settings* settings, char* detail, size_t capacity,
               const char* name) noexcept nogil:
    cdef const char* provider = provider_of(name, settings)
    cdef fi_info* info = NULL
    cdef int result = library_load() or (capacity and library_find(provider, NULL, &info))
    if info != NULL:
        snprintf(detail, capacity, "libfabric %u.%u, provider %s", FI_MAJOR(library().version()),
                 FI_MINOR(library().version()), info.fabric_attr.prov_name)
        library().freeinfo(info)
    return result


cdef int open_link(const skiff_link_setup* setup, void* message, void** out) noexcept nogil:
    cdef const char* provider = provider_of(setup.name, setup.settings)
    cdef char source[INET6_ADDRSTRLEN]
    cdef char address[SKIFF_MAX_OFFER]
    cdef fi_info* info = NULL
    cdef int length = library_find(provider, address_text(setup.local, source), &info)
    # UDP stays on the handshake's interface. Another provider may have a network of its own.
    if length < 0 and strncmp(provider, "udp", 3) != 0:
        length = library_find(provider, NULL, &info)
    if length < 0:
        return length
    snprintf(<char*>message, MAX_PROVIDER_NAME, "%s", info.fabric_attr.prov_name)
    length = link_open(<Link**>out, setup, info, address)
    library().freeinfo(info)
    if length < 0:
        return length
    length = min(length, SKIFF_MAX_OFFER - MAX_PROVIDER_NAME)
    memcpy(<char*>message + MAX_PROVIDER_NAME, address, length)
    return MAX_PROVIDER_NAME + length


cdef int join(void* link, const void* message, size_t length) noexcept nogil:
    if length <= MAX_PROVIDER_NAME:
        return fail_malformed("the peer's wireup message")
    return link_join(link, <const char*>message + MAX_PROVIDER_NAME, length - MAX_PROVIDER_NAME)


cdef int offer(const skiff_link_setup* setup, void* ours, void** out) noexcept nogil:
    cdef int length = open_link(setup, ours, out)
    if length >= 0:
        (<Link*>out[0]).channel.listening = True
    return length


cdef int connect(const skiff_link_setup* setup, const void* theirs, size_t their_length, void* ours,
                 void** out) noexcept nogil:
    if their_length <= MAX_PROVIDER_NAME:
        return fail_malformed("the peer's wireup message")
    cdef int length = open_link(setup, ours, out)
    if length < 0:
        return length
    if strncmp(<char*>ours, <const char*>theirs, MAX_PROVIDER_NAME) != 0:
        return engine().fail(ENODEV, "the provider is %s here and %.*s at the listener; give both "
                             "the same fabric_provider", <char*>ours, MAX_PROVIDER_NAME,
                             <const char*>theirs)
    return join(out[0], theirs, their_length) or length


cdef public const skiff_transport* skiff_transport_open(const skiff_host* host,
                                                        const char* name) noexcept nogil:
    cdef skiff_transport* table = plugin_init(host)
    table.traits = SKIFF_LINK_DRIVEN | SKIFF_LINK_KEEPALIVE
    table.frames_name = "datagrams"
    table.probe, table.offer, table.connect = probe, offer, connect
    table.join, table.establish = join, link_establish
    table.send, table.recv, table.progress = channel_send, channel_recv, link_progress
    table.arm, table.close = link_arm, link_close
    return table
