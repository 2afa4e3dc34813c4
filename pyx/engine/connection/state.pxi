# The control thread's view of a socket, all under the control lock; and an endpoint's part.
# core/types.pxd includes this file.

cdef struct PrivateData:
    size_t length
    char data[SKIFF_MAX_GREETING]

# What a listener or a connect was given.
cdef struct ConnectParams:
    skiff_settings* settings
    PrivateData private_data
    unsigned char key[KEY_LENGTH]

# One side's view of the link. It follows CONTROL_COUNTS, little-endian.
cdef struct LinkCounts:
    uint64_t sent  # one more if the link has refused the next byte
    uint64_t received
    uint64_t accessed  # grows as native accesses move
    uint64_t starved  # it has read the link since it was last asked, and found nothing more

# One direction of the link.
cdef struct Flow:
    uint64_t progress
    bint suspect  # bytes are under way, and none has arrived since the last tally
    double stuck_for

cdef struct Watchdog:
    LinkCounts theirs
    size_t missing  # bytes of it
    double tick  # the time that the next tally stands for
    Flow inbound
    Flow outbound
    double keepalive_at  # 0 if the link needs none

cdef enum:
    TOKEN_COUNT = 1 + SKIFF_MAX_STRIPES

cdef enum Phase:
    LISTENING
    DIALLING
    AWAITING_FIRST_BYTE  # accepted; the first byte tells TLS from a token
    JOINING
    SECURING
    NEGOTIATING
    AWAITING_ACCEPT
    OPEN
    DRAINING  # we have hung up, and wait for the peer to let go of our memory
    CLOSED

cdef enum Purpose:
    FOR_LINK
    FOR_STRIPE
    FOR_REASON

# See stripe_setup.pyx.
cdef struct StripePlan:
    uint32_t count
    uint32_t dialling
    uint32_t opened  # a bit for each
    double patience
    double late_at
    const skiff_transport* transport
    bint encrypted
    unsigned char token[SKIFF_TOKEN_LENGTH]
    unsigned char key[KEY_LENGTH]

# See heartbeat.pyx.
cdef struct Heartbeat:
    bint active
    uint32_t events  # that the socket is watched for
    uint64_t received  # these two are the counts at the last tick
    uint64_t delivered
    double resent_for
    double peer_timeout  # the peer's

# What a listener is to a daemon, if anything. See skiff_door.h.
cdef struct Role:
    bint is_dispatcher
    int event_fd
    uint32_t worker_id

# What a connection needs only until it is open.
cdef struct Handshake:
    ConnectParams params  # the listening side goes by its parent's, but for a stripe's key
    Purpose purpose
    Connection* owner  # the link's connection, if this one has another purpose
    uint32_t stripe
    double connected_at
    Hello ours
    Hello theirs
    bint sent_hello
    bint got_hello
    bint encrypted
    Dialling dialling
    sockaddr_storage local
    sockaddr_storage peer
    socklen_t peer_length
    char peer_address[ADDRESS_TEXT]
    Tls* tls
    HandshakeMessage inbox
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
    PrivateData private_data
    uint64_t credit
    char refused[MAX_REFUSALS]
    int shortage  # the errno value, if a limit on either side has ruled out a transport
    char workspace[SKIFF_MAX_WORKSPACE]  # the one asked for, and then the one given
    bint redirected
    uint64_t request_id  # its id, while it waits at a door
    bint reported

cdef struct Connection:
    Connection* next
    Phase phase
    int socket
    Handshake* handshake
    Tls* tls  # after admit, if control bytes are encrypted and have the socket to themselves
    Mux* mux  # if they share it with the link
    Heartbeat heartbeat
    StripePlan stripes
    bint is_owner  # of other connections
    sockaddr_storage listener_address  # these four are for a client that dials again
    socklen_t listener_address_length
    unsigned char key[KEY_LENGTH]
    uint64_t ticket  # from a daemon; see parting.pyx
    int queries
    Connection* parent  # the listening socket, until the handshake ends
    Listener* listener
    Endpoint* endpoint
    Role role
    bint shared  # a daemon holds the socket too, so closing it would tell the peer nothing
    bint paused
    bint peer_left
    double peer_timeout
    double silence
    bint probing
    Watchdog watchdog

cdef struct EndpointConnection:
    Connection* connection  # under the control lock
    Listener* listener  # the rest of this group is under the listener's lock
    Endpoint* previous
    Endpoint* next
    bint accepted
    bint detached
    Endpoint* next_closing

    # These do not change once the endpoint is open.
    PrivateData private_data
    char transport_name[TRANSPORT_NAME]
    char peer_address[ADDRESS_TEXT]
    char workspace[WORKSPACE_TEXT]
    char refused[MAX_REFUSALS]

    int has_disconnect_reason  # the daemon has answered; atomic
    char disconnect_reason[256]  # why it disconnected us
