"""The udp and fabric transports, which differ only in where the provider's name comes from."""
from libc.errno cimport ENODEV
from libc.stdio cimport snprintf
from libc.string cimport memcpy, strcmp, strncmp

from pyx.api cimport skiff_settings
from transports.common.addresses cimport INET6_ADDRSTRLEN, address_text
from transports.common.channel cimport channel_recv, channel_send
from transports.common.host cimport engine, engine_set
from transports.contract cimport (
    SKIFF_LINK_DRIVEN, SKIFF_MAX_OFFER, SKIFF_TRANSPORT_VERSION, skiff_host, skiff_link_setup,
    skiff_transport,
)
from transports.fabric.libfabric cimport FI_MAJOR, FI_MINOR, fi_info
from transports.fabric.library cimport library, library_find, library_load
from transports.fabric.link cimport (
    Link, link_arm, link_close, link_establish, link_join, link_open, link_progress,
)

cdef enum:
    PROVIDER_NAME = 64  # starts an offer or an answer; the endpoint's address follows

cdef skiff_transport udp_table
cdef skiff_transport fabric_table


cdef const char* udp_provider() noexcept nogil:
    return "udp;ofi_rxd"


cdef const char* chosen_provider(const skiff_settings* settings) noexcept nogil:
    return engine().setting(settings, "fabric_provider")


cdef int probe(const char* provider, char* detail, size_t capacity) noexcept nogil:
    cdef fi_info* info = NULL
    cdef int result = library_load() or (capacity and library_find(provider, NULL, &info))
    if info != NULL:
        snprintf(detail, capacity, "libfabric %u.%u, provider %s", FI_MAJOR(library().version()),
                 FI_MINOR(library().version()), info.fabric_attr.prov_name)
        library().freeinfo(info)
    return result


cdef int open_side(const char* provider, const skiff_link_setup* setup, void* introduction,
                   void** out) noexcept nogil:
    cdef char source[INET6_ADDRSTRLEN]
    cdef char address[SKIFF_MAX_OFFER]
    cdef fi_info* info = NULL
    cdef int length = library_find(provider, address_text(setup.local, source), &info)
    # UDP stays on the handshake's interface. Another provider may have a network of its own.
    if length < 0 and strncmp(provider, "udp", 3) != 0:
        length = library_find(provider, NULL, &info)
    if length < 0:
        return length
    snprintf(<char*>introduction, PROVIDER_NAME, "%s", info.fabric_attr.prov_name)
    length = link_open(<Link**>out, setup, info, address)
    library().freeinfo(info)
    if length < 0:
        return length
    length = min(length, SKIFF_MAX_OFFER - PROVIDER_NAME)
    memcpy(<char*>introduction + PROVIDER_NAME, address, length)
    return PROVIDER_NAME + length


cdef int join(void* link, const void* introduction, size_t length) noexcept nogil:
    return link_join(link, <const char*>introduction + PROVIDER_NAME, length - PROVIDER_NAME)


cdef int offer(const char* provider, const skiff_link_setup* setup, void* ours,
               void** out) noexcept nogil:
    cdef int length = open_side(provider, setup, ours, out)
    if length >= 0:
        (<Link*>out[0]).channel.listening = True
    return length


cdef int connect(const char* provider, const skiff_link_setup* setup, const void* theirs,
                 size_t their_length, void* ours, void** out) noexcept nogil:
    cdef int length = open_side(provider, setup, ours, out)
    if length < 0:
        return length
    if strncmp(<char*>ours, <const char*>theirs, PROVIDER_NAME) != 0:
        return engine().fail(ENODEV, "the provider is %s here and %.*s at the listener; give both "
                             "the same fabric_provider", <char*>ours, PROVIDER_NAME,
                             <const char*>theirs)
    return join(out[0], theirs, their_length) or length


cdef int udp_probe(const skiff_settings* settings, char* detail, size_t capacity) noexcept nogil:
    return probe(udp_provider(), detail, capacity)


cdef int udp_offer(const skiff_link_setup* setup, void* ours, void** out) noexcept nogil:
    return offer(udp_provider(), setup, ours, out)


cdef int udp_connect(const skiff_link_setup* setup, const void* theirs, size_t length, void* ours,
                     void** out) noexcept nogil:
    return connect(udp_provider(), setup, theirs, length, ours, out)


cdef int fabric_probe(const skiff_settings* settings, char* detail, size_t capacity) noexcept nogil:
    return probe(chosen_provider(settings), detail, capacity)


cdef int fabric_offer(const skiff_link_setup* setup, void* ours, void** out) noexcept nogil:
    return offer(chosen_provider(setup.settings), setup, ours, out)


cdef int fabric_connect(const skiff_link_setup* setup, const void* theirs, size_t length,
                        void* ours, void** out) noexcept nogil:
    return connect(chosen_provider(setup.settings), setup, theirs, length, ours, out)


cdef public const skiff_transport* skiff_transport_open(const skiff_host* host,
                                                        const char* name) noexcept nogil:
    cdef skiff_transport* table = &udp_table
    engine_set(host)
    if strcmp(name, "udp") == 0:
        table.probe, table.offer, table.connect = udp_probe, udp_offer, udp_connect
    else:
        table = &fabric_table
        table.probe, table.offer, table.connect = fabric_probe, fabric_offer, fabric_connect
    table.version, table.size = SKIFF_TRANSPORT_VERSION, sizeof(skiff_transport)
    table.traits = SKIFF_LINK_DRIVEN
    table.frames_name = "datagrams"
    table.join, table.establish = join, link_establish
    table.send, table.recv, table.progress = channel_send, channel_recv, link_progress
    table.arm, table.close = link_arm, link_close
    return table
