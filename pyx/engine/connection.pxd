# The control thread's view of a socket. Everything here needs the control lock.
from libc.stdint cimport uint32_t, uint64_t

from pyx.door_api cimport SKIFF_MAX_WORKSPACE
from pyx.engine.dialling cimport Dialling
from pyx.engine.model cimport ADDRESS_TEXT, Endpoint, Greeting, Listener, Terms
from pyx.engine.parley cimport MAX_CHOICES, MAX_REFUSALS, TRANSPORT_NAME, Parley
from pyx.engine.tls cimport Tls
from pyx.engine.tally cimport Watchdog
from pyx.linux cimport sockaddr_storage, socklen_t
from transports.contract cimport SKIFF_MAX_STRIPES, SKIFF_TOKEN_LENGTH, skiff_transport

cdef enum:
    TOKEN_COUNT = 1 + SKIFF_MAX_STRIPES

cdef enum Phase:
    LISTENING
    DIALLING
    SNIFFING  # accepted; the first byte tells TLS from a token
    JOINING
    SECURING
    PARLEYING
    AWAITING_VERDICT
    OPEN
    DRAINING  # we have hung up, and wait for the peer to let go of our memory
    CLOSED

# What a listener is to a daemon, if anything. See skiff_door.h.
cdef struct Role:
    bint door
    int bell
    uint32_t room

# What a connection needs only until it is open.
cdef struct Handshake:
    Terms terms  # unused on the listening side, which goes by its parent's
    Dialling dialling
    sockaddr_storage local
    sockaddr_storage peer
    socklen_t peer_length
    char peer_address[ADDRESS_TEXT]
    Tls* tls
    Parley inbox
    size_t received
    char tried[MAX_CHOICES]
    char peer_choices[MAX_CHOICES]
    char transport_name[TRANSPORT_NAME]
    const skiff_transport* transport
    void* link
    bint linking
    bint client_linked
    double linking_time
    int link_descriptor
    uint64_t live_tokens  # a bit for each
    unsigned char tokens[TOKEN_COUNT][SKIFF_TOKEN_LENGTH]  # the link's, then each stripe's
    Greeting greeting
    uint64_t credit
    char refused[MAX_REFUSALS]
    int shortage  # the errno value, if a limit on either side has ruled out a transport
    char workspace[SKIFF_MAX_WORKSPACE]  # the one asked for, and then the one given
    bint redirected
    bint peer_encrypts
    uint64_t knock  # its id, while it waits at a door
    bint reported

cdef struct Connection:
    Connection* next
    Phase phase
    int socket
    Handshake* handshake
    Tls* tls  # after admit, if it is encrypted
    Connection* parent  # the listening socket, until the handshake ends
    Listener* listener
    Endpoint* endpoint
    Role role
    bint shared  # a daemon holds the socket too, so closing it would tell the peer nothing
    bint parting
    bint paused
    bint peer_left
    double peer_timeout
    double silence
    bint probing
    Watchdog watchdog
