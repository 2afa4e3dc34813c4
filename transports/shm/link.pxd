from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from posix.types cimport pid_t

from transports.contract cimport SKIFF_TOKEN_LENGTH

cdef enum:
    RING_SIZE = 512 << 10
    HEADER_SIZE = 64 << 10  # a multiple of every page size
    LINE_PAIR = 128  # processors fetch cache lines in pairs

cdef enum:
    EXPRESS_SIZE = 2048 - 16

cdef struct Slot:
    uint32_t state
    uint16_t length
    uint8_t kind
    uint8_t flags
    uint64_t offset
    char data[EXPRESS_SIZE]

# What one side writes in the shared header. Each group has its own lines, as each is read at
# other times.
cdef struct Side:
    uint64_t written
    uint64_t closed
    char after_written[LINE_PAIR - 16]
    uint64_t consumed
    char after_consumed[LINE_PAIR - 8]
    uint32_t wake  # the peer clears it when it rings
    uint32_t waker_core  # and then sets this, counting from 1
    char after_wake[LINE_PAIR - 8]
    uint64_t token_address  # lets the peer test cross-memory attach
    uint32_t shared_word
    char after_address[LINE_PAIR - 12]
    Slot slot  # an errand for the peer

cdef struct Link:
    Side* ours
    Side* theirs
    char* outgoing  # each ring is mapped twice in a row, so that no run of bytes wraps
    char* incoming
    uint64_t written
    uint64_t consumed
    uint64_t seen_written
    uint64_t seen_consumed
    char* mapping
    void* mappings_by_part  # two trees of the windows' mappings
    void* mappings_by_address
    int socket
    bint listening
    bint awaits_rings  # on the client's second connection to a unix: address
    int our_bell
    int their_bell
    pid_t peer
    bint cross_memory
    bint errand_ran
    int close_errands
    double errand_missed_at
    unsigned char token[SKIFF_TOKEN_LENGTH]
