# Connections and their handshakes, under the control lock, and at the end an endpoint's part.
# core/types.pxd includes this file.

# A few bytes that each side's program sends with a connection: skiff_options.greeting.
cdef struct PrivateData:
    size_t length
    char data[SKIFF_MAX_GREETING]

# The options of a listener or a connection. See params.pyx.
cdef struct ConnectParams:
    skiff_settings* settings
    PrivateData private_data
    unsigned char key[KEY_LENGTH]

# One side's counts for the link. They follow CONTROL_COUNTS on the wire, little-endian.
cdef struct LinkCounts:
    uint64_t sent  # one more if the link has refused the next byte
    uint64_t received
    uint64_t accessed  # grows as native accesses move
    uint64_t starved  # it has read the link since it was last asked, and found nothing more

# One direction of the link.
cdef struct Flow:
    uint64_t progress
    bint suspect  # bytes are in flight, and none has arrived since the last counts
    double stuck_for  # seconds

# See watchdog.pyx.
cdef struct Watchdog:
    LinkCounts theirs
    size_t missing  # bytes of `theirs` that have yet to arrive
    double tick  # the seconds that the peer's next counts cover
    Flow inbound
    Flow outbound
    double keepalive_at  # 0 if the link needs none

cdef enum:
    TOKEN_COUNT = 1 + SKIFF_MAX_STRIPES

# In order. A connection skips the phases that are not for its side.
cdef enum Phase:
    LISTENING  # a listener's own socket
    DIALLING
    AWAITING_FIRST_BYTE  # accepted; the first byte tells TLS from a token
    JOINING  # reading a token
    SECURING  # in TLS's handshake
    NEGOTIATING  # agreeing on a transport
    AWAITING_ACCEPT  # a client whose link is up
    OPEN
    DRAINING  # we have hung up, and wait for the peer to release our memory
    CLOSED

cdef enum Purpose:
    FOR_LINK
    FOR_STRIPE
    FOR_REASON  # a query for a disconnect reason

# See stripe_setup.pyx.
cdef struct StripePlan:
    uint32_t count
    uint32_t dialling  # how many have neither opened nor failed
    uint32_t opened  # a bit for each
    double max_wait  # of the first payload, in seconds
    double late_at
    const skiff_transport* transport
    bint encrypted
    unsigned char token[SKIFF_TOKEN_LENGTH]
    unsigned char key[KEY_LENGTH]

# See heartbeat.pyx.
cdef struct Heartbeat:
    bint active  # ticks poll the socket, and epoll does not watch it
    uint32_t events  # that the socket is watched for
    uint64_t received  # these two are the counts at the last tick
    uint64_t delivered
    double resent_for  # seconds for which TCP has been retransmitting
    double peer_timeout  # the peer's

# A listener's part in a daemon, if it has one. See dispatcher.pyx.
cdef struct Role:
    bint is_dispatcher
    int event_fd  # a dispatcher's, written for each connection request
    uint32_t worker_id  # a worker listener's, and otherwise 0

# What a connection needs only until it is open.
cdef struct Handshake:
    ConnectParams params  # an accepted connection uses its parent's, except for a stripe's key
    Purpose purpose
    Connection* owner  # the link's connection, if this one has another purpose
    uint32_t stripe  # its number
    double connected_at
    Hello ours
    Hello theirs
    bint sent_hello
    bint got_hello
    bint encrypted
    ConnectAttempts dialling
    sockaddr_storage local
    sockaddr_storage peer
    socklen_t peer_length
    char peer_address[ADDRESS_TEXT]
    Tls* tls
    HandshakeMessage inbox
    size_t received  # bytes of the inbox, or of a token
    char tried[MAX_CHOICES]  # the transports' names, with commas
    char peer_choices[MAX_CHOICES]
    char transport_name[TRANSPORT_NAME]
    const skiff_transport* transport
    void* link
    bint linking  # the transport is bringing the link up
    bint client_linked
    double linking_time
    int link_descriptor  # what the transport waits on meanwhile, or -1
    uint64_t live_tokens  # a bit for each
    unsigned char tokens[TOKEN_COUNT][SKIFF_TOKEN_LENGTH]  # the link's, then each stripe's
    PrivateData private_data  # the peer's
    uint64_t credit  # the size of the peer's message buffer
    char refused[MAX_REFUSALS]  # why each transport was skipped
    int shortage  # the errno value, if a limit on either side has ruled out a transport
    char workspace[SKIFF_MAX_WORKSPACE]  # the one asked for, and then the one given
    bint redirected  # by a dispatcher, to a worker
    uint64_t request_id  # not 0 while it waits at a dispatcher
    bint reported  # to the daemon

# A socket of the control thread: a listener's, or the one on which a handshake runs or ran.
cdef struct Connection:
    Connection* next
    Phase phase
    int socket
    Handshake* handshake  # NULL once it is open
    Tls* tls  # after admit, if control bytes are encrypted and have the socket to themselves
    Mux* mux  # if they share it with the link
    Heartbeat heartbeat
    StripePlan stripes
    bint is_owner  # of other connections
    sockaddr_storage listener_address  # these four are for a client that dials again
    socklen_t listener_address_length
    unsigned char key[KEY_LENGTH]
    uint64_t ticket  # from a daemon; see disconnect_reason.pyx
    int queries  # for the disconnect reason, so far
    Connection* parent  # the listening socket, until the handshake ends
    Listener* listener  # if it is LISTENING
    Endpoint* endpoint
    Role role
    bint shared  # a daemon holds the socket too, so closing it would tell the peer nothing
    bint paused  # it has stopped accepting, for lack of descriptors or memory
    bint peer_closed
    double peer_timeout
    double silence  # seconds for which a probe has had no response
    bint probing
    Watchdog watchdog

cdef struct EndpointConnection:
    Connection* connection  # under the control lock
    Listener* listener  # the rest of this group is under the listener's lock
    Endpoint* previous
    Endpoint* next
    bint accepted
    bint detached  # it has ended, and the listener has its counters
    Endpoint* next_closing  # in a closing listener's list of unaccepted endpoints

    # These do not change once the endpoint is open.
    PrivateData private_data
    char transport_name[TRANSPORT_NAME]
    char peer_address[ADDRESS_TEXT]
    char workspace[WORKSPACE_TEXT]
    char refused[MAX_REFUSALS]

    int has_disconnect_reason  # the daemon has answered; atomic
    char disconnect_reason[256]  # why it disconnected us
