# The handshake's messages, little-endian. docs/internals/protocol.md describes them.
from libc.stdint cimport uint32_t, uint64_t

from pyx.base.settings.transports cimport TRANSPORT_NAME
from pyx.includes.api cimport SKIFF_MAX_GREETING
from pyx.includes.door_api cimport SKIFF_MAX_WORKSPACE
from pyx.includes.transport_api cimport SKIFF_MAX_OFFER, SKIFF_TOKEN_LENGTH

cdef enum:
    PROTOCOL_VERSION = 5
    MAX_REFUSALS = 1024  # bytes of text
    MAX_CHOICES = 416  # bytes of text

cdef enum:
    HANDSHAKE_HELLO = 1  # in every version, the client's first message has this kind and this size
    HANDSHAKE_OFFER
    HANDSHAKE_DECLINE
    HANDSHAKE_JOIN
    HANDSHAKE_LINKED
    HANDSHAKE_ADMIT
    HANDSHAKE_REDIRECT
    HANDSHAKE_REFUSE
    HANDSHAKE_PROPOSE
    HANDSHAKE_ASK

cdef enum:
    ENCRYPT_OFF
    ENCRYPT_AUTO
    ENCRYPT_ON

# The body of a hello. The message's `body_length` is the length of `private_data`.
cdef struct Hello:
    char private_data[SKIFF_MAX_GREETING]
    double peer_timeout
    uint32_t encrypt  # an ENCRYPT_* value
    uint32_t on_loopback  # as far as the sender can see
    uint32_t is_dispatcher  # the sender is a daemon's dispatcher
    uint32_t streams  # the sender's tcp_streams setting
    uint32_t cores
    uint32_t max_stripes  # how many stripes the sender's free descriptors allow
    uint64_t network  # the inode of the sender's network namespace; 0 on a Unix socket
    char boot_id[40]

cdef struct HandshakeMessage:
    uint32_t version
    uint32_t kind  # a HANDSHAKE_* value
    uint64_t message_buffer  # the credit that the other side starts with
    uint32_t body_length
    uint32_t unused
    char transport[TRANSPORT_NAME]
    char choices[MAX_CHOICES]  # the names in the sender's transport setting
    char workspace[SKIFF_MAX_WORKSPACE]
    unsigned char token[SKIFF_TOKEN_LENGTH]
    char text[MAX_REFUSALS]  # why transports, or the client, were refused
    char body[SKIFF_MAX_OFFER]  # a Hello, or what the transport needs in order to connect

# Single bytes on the handshake's socket after admit, or in its mux's control records.
cdef enum:
    CONTROL_ACCEPT = 65
    CONTROL_REFUSE = 82
    CONTROL_PING = 63
    CONTROL_PONG = 33
    CONTROL_SUSPECT = 83  # bytes seem stuck: read the link again; see connection/watchdog.pyx
    CONTROL_COUNTS = 84  # a LinkCounts follows
    CONTROL_STUCK = 88  # the link is stuck, and the sender has ended the endpoint
    CONTROL_KEEPALIVE = 75  # asks for a frame on an idle link
