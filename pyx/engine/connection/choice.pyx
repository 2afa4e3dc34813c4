"""The rules for which transports a client tries, which a listener allows, and when to encrypt."""
from libc.errno cimport ENODEV
from libc.string cimport memcmp, strcmp, strcpy

from pyx.base.errors cimport fail
from pyx.base.settings.transports cimport TRANSPORT_NAME, transport_name_of
from pyx.base.text cimport text_next
from pyx.engine.connection.params cimport params_of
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
    while text_next(&entries, entry, PATH_MAX):
        transport_name_of(entry, name)
        if strcmp(name, sought) == 0:
            return True
    return False


cdef const char* our_choices(Connection* connection) noexcept nogil:
    return skiff_settings_get(params_of(connection).settings, "transport")


cdef const char* named_choices(Connection* connection) noexcept nogil:
    """Our transport setting, or the peer's if ours is auto. NULL if neither names a transport."""
    cdef const char* entries = our_choices(connection)
    if strcmp(entries, "auto") == 0:
        entries = &connection.handshake.peer_choices[0]
    return entries if entries[0] != 0 and strcmp(entries, "auto") != 0 else NULL


cdef bint choice_next(Connection* connection, char* entry) noexcept nogil:
    """Finds the first transport that the client has not tried."""
    cdef char name[TRANSPORT_NAME]
    cdef char unused[PATH_MAX]
    cdef const char* entries = named_choices(connection)
    if entries == NULL:
        entries = "shm,rdma,ucx,tcp"
    while text_next(&entries, entry, PATH_MAX):
        transport_name_of(entry, name)
        if not find_named(connection.handshake.tried, name, unused):
            return True
    return False


cdef int choice_find(const char* entries, const char* name, char* entry) noexcept nogil:
    """Finds the listener's entry for the transport that a client has proposed."""
    if strcmp(entries, "auto") == 0:
        strcpy(entry, name)
    elif not find_named(entries, name, entry):
        return fail(ENODEV, "the transport setting is '%s'", entries)
    return 0


cdef bint choice_is_automatic(Connection* connection) noexcept nogil:
    return named_choices(connection) == NULL


cdef bint will_be_encrypted(Connection* connection) noexcept nogil:
    """Whether the link will be encrypted whichever transport is chosen, judging by their names."""
    cdef char entry[PATH_MAX]
    cdef const char* entries = named_choices(connection)
    while entries != NULL and text_next(&entries, entry, PATH_MAX):
        if strcmp(entry, "shm") != 0 and strcmp(entry, "tcp") != 0:
            return requires_encryption(connection.handshake)
    return wants_encryption(connection.handshake)


cdef int choice_check_hardware(Connection* connection) noexcept nogil:
    """With no RDMA device, auto skips rdma and ucx, and so avoids loading their libraries."""
    cdef bint rdma = strcmp(connection.handshake.transport_name, "rdma") == 0
    if (not (rdma or strcmp(connection.handshake.transport_name, "ucx") == 0)
            or not choice_is_automatic(connection) or has_rdma_device()):
        return 0
    if rdma:
        return fail(ENODEV, "this machine has no RDMA device")
    return fail(ENODEV, "with no RDMA device UCX would only add its own layer to TCP")


cdef int choice_check_same_host(Connection* connection) noexcept nogil:
    """Skips shm for a peer on another host, to save a round trip, unless it is the last choice."""
    cdef const Handshake* handshake = connection.handshake
    cdef char entry[PATH_MAX]
    if (strcmp(handshake.transport_name, "shm") != 0
            or (handshake.ours.on_loopback and handshake.theirs.on_loopback)
            or not choice_next(connection, entry)):
        return 0
    return fail(ENODEV, "the peer is on another host, or in another network namespace")


cdef int choice_check_allowed(Connection* connection) noexcept nogil:
    cdef const Handshake* handshake = connection.handshake
    cdef const skiff_transport* transport = handshake.transport
    if handshake.peer.ss_family == AF_UNIX and not (transport.traits & SKIFF_LINK_PRIVATE
                                                    or transport.wrap_socket != NULL):
        return fail(ENODEV, "it needs an IP address, and this is a unix: address")
    if can_encrypt(transport) or not wants_encryption(handshake):
        return 0
    if requires_encryption(handshake):
        return fail_cannot_encrypt()
    if choice_is_automatic(connection):
        return fail_unencrypted(handshake.transport_name)
    return 0
