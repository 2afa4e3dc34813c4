"""The rules for which transports a client tries, which a listener allows, and when to encrypt."""
from libc.errno cimport ENODEV
from libc.string cimport memcmp, strcmp, strcpy

from pyx.base.errors cimport fail
from pyx.base.settings.transports cimport TRANSPORT_NAME, entry_at, transport_name_of
from pyx.engine.core.handshake_wire cimport ENCRYPT_AUTO, ENCRYPT_ON, Hello
from pyx.includes.api cimport skiff_settings_get
from pyx.includes.linux cimport AF_UNIX, PATH_MAX
from pyx.includes.rdma_devices cimport has_rdma_device
from pyx.includes.transport_api cimport SKIFF_LINK_PRIVATE, SKIFF_LINK_SEALABLE


cdef bint stays_on_loopback(const Handshake* handshake) noexcept nogil:
    """Loopback addresses alone prove nothing: through a tunnel or two proxies, each of two machines
    or pods sees only its own."""
    cdef const Hello* ours = &handshake.ours
    cdef const Hello* theirs = &handshake.theirs
    return (ours.on_loopback and theirs.on_loopback and ours.network == theirs.network
            and memcmp(ours.boot_id, theirs.boot_id, sizeof(ours.boot_id)) == 0)


cdef bint requires_encryption(const Handshake* handshake) noexcept nogil:
    return max(handshake.ours.encrypt, handshake.theirs.encrypt) == ENCRYPT_ON


cdef bint wants_encryption(const Handshake* handshake) noexcept nogil:
    if max(handshake.ours.encrypt, handshake.theirs.encrypt) == ENCRYPT_AUTO:
        return not stays_on_loopback(handshake)
    return requires_encryption(handshake)


cdef bint can_encrypt(const skiff_transport* transport) noexcept nogil:
    return (transport.traits & (SKIFF_LINK_PRIVATE | SKIFF_LINK_SEALABLE)
            or transport.wrap_socket != NULL)


cdef int fail_cannot_encrypt() noexcept nogil:
    return fail(ENODEV, "it cannot encrypt, and the encrypt setting is on")


cdef int fail_unencrypted(const char* name) noexcept nogil:
    return fail(ENODEV, "it cannot encrypt, so between hosts it is used only if asked for; on a "
                "network that you trust, add the line `transport = shm, %s, tcp` to the settings",
                name)


cdef bint find_named(const char* entries, const char* sought, char* entry) noexcept nogil:
    cdef char name[TRANSPORT_NAME]
    cdef size_t index = 0
    while entry_at(entries, index, entry):
        transport_name_of(entry, name)
        if strcmp(name, sought) == 0:
            return True
        index += 1
    return False


cdef const char* named_choices(const char* entries, const Handshake* handshake) noexcept nogil:
    """Our transport setting, or the peer's if ours is auto. NULL if neither names a transport."""
    if strcmp(entries, "auto") == 0:
        entries = <const char*>&handshake.peer_choices[0]
    return entries if entries[0] != 0 and strcmp(entries, "auto") != 0 else NULL


cdef bint choice_next(const Handshake* handshake, char* entry) noexcept nogil:
    """Finds the first transport that the client has not tried."""
    cdef char name[TRANSPORT_NAME]
    cdef char unused[PATH_MAX]
    cdef const char* entries = named_choices(skiff_settings_get(handshake.params.settings,
                                                                "transport"), handshake)
    cdef size_t index = 0
    if entries == NULL:
        entries = "shm,rdma,ucx,tcp"
    while entry_at(entries, index, entry):
        transport_name_of(entry, name)
        if not find_named(handshake.tried, name, unused):
            return True
        index += 1
    return False


cdef int choice_find(const char* entries, const char* name, char* entry) noexcept nogil:
    """Finds the listener's entry for the transport that a client has proposed."""
    if strcmp(entries, "auto") == 0:
        strcpy(entry, name)
    elif not find_named(entries, name, entry):
        return fail(ENODEV, "the transport setting is '%s'", entries)
    return 0


cdef bint choice_is_automatic(const char* entries, const Handshake* handshake) noexcept nogil:
    return named_choices(entries, handshake) == NULL


cdef bint choices_can_encrypt(const char* entries, const Handshake* handshake) noexcept nogil:
    """Whether every candidate can encrypt, judging by its name."""
    cdef char entry[PATH_MAX]
    cdef size_t index = 0
    entries = named_choices(entries, handshake)
    while entries != NULL and entry_at(entries, index, entry):
        if strcmp(entry, "shm") != 0 and strcmp(entry, "tcp") != 0:
            return False
        index += 1
    return True


cdef int choice_check_hardware(const char* entries, const Handshake* handshake) noexcept nogil:
    """With no RDMA device, auto skips rdma and ucx, and so avoids loading their libraries."""
    cdef bint rdma = strcmp(handshake.transport_name, "rdma") == 0
    if (not (rdma or strcmp(handshake.transport_name, "ucx") == 0)
            or not choice_is_automatic(entries, handshake) or has_rdma_device()):
        return 0
    if rdma:
        return fail(ENODEV, "this machine has no RDMA device")
    return fail(ENODEV, "with no RDMA device UCX would only add its own layer to TCP")


cdef int choice_check_same_host(const Handshake* handshake) noexcept nogil:
    """Skips shm for a peer on another host, to save a round trip, unless it is the last choice."""
    cdef char entry[PATH_MAX]
    if (strcmp(handshake.transport_name, "shm") != 0
            or (handshake.ours.on_loopback and handshake.theirs.on_loopback)
            or not choice_next(handshake, entry)):
        return 0
    return fail(ENODEV, "the peer is on another host, or in another network namespace")


cdef int choice_check_allowed(const char* entries, const Handshake* handshake) noexcept nogil:
    cdef const skiff_transport* transport = handshake.transport
    if handshake.peer.ss_family == AF_UNIX and not (transport.traits & SKIFF_LINK_PRIVATE
                                                    or transport.wrap_socket != NULL):
        return fail(ENODEV, "it needs an IP address, and this is a unix: address")
    if can_encrypt(transport) or not wants_encryption(handshake):
        return 0
    if requires_encryption(handshake):
        return fail_cannot_encrypt()
    if choice_is_automatic(entries, handshake):
        return fail_unencrypted(handshake.transport_name)
    return 0
