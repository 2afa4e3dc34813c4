# The state of an shm link, and the layout of the header that the two processes share.
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from posix.types cimport pid_t

from pyx.includes.transport_api cimport SKIFF_TOKEN_LENGTH

cdef enum:
    RING_SIZE = 512 << 10
    HEADER_SIZE = 64 << 10  # a multiple of every page size
    CACHE_LINE_PAIR = 128  # processors fetch cache lines in pairs
    MAX_INLINE = 2048 - 16

# Holds one inline request and its data.
cdef struct InlineSlot:
    uint32_t state
    uint16_t length
    uint8_t kind
    uint8_t flags
    uint64_t offset
    char data[MAX_INLINE]

# The part of the shared header that one side writes. Fields that are read at different times are
# padded apart, to avoid false sharing.
cdef struct SharedState:
    uint64_t written
    uint64_t closed
    char pad_written[CACHE_LINE_PAIR - 16]
    uint64_t consumed
    char pad_consumed[CACHE_LINE_PAIR - 8]
    uint32_t wake  # SKIFF_WAKE_* events; the peer clears it when it writes our eventfd
    uint32_t waker_core  # the peer then stores its core here, plus 1
    char pad_wake[CACHE_LINE_PAIR - 8]
    uint64_t token_address  # lets the peer test cross-memory attach
    uint32_t shared_word
    char pad_address[CACHE_LINE_PAIR - 12]
    InlineSlot slot  # our inline request to the peer

cdef struct Link:
    SharedState* ours
    SharedState* theirs
    char* tx_ring  # each ring is mapped twice in a row, so that no run of bytes wraps
    char* rx_ring
    uint64_t written
    uint64_t consumed
    uint64_t seen_written  # these two cache the peer's counters
    uint64_t seen_consumed
    char* mapping
    void* mappings_by_extent  # two trees over the same mappings of the peer's windows
    void* mappings_by_address
    int socket
    bint listening
    bint awaits_rings  # the listener of a unix: address waits for the client's second connection
    int our_eventfd
    int their_eventfd
    pid_t peer
    bint cross_memory
    bint inline_was_taken  # the peer took the last inline request
    int inline_misses  # in quick succession
    double inline_missed_at
    unsigned char token[SKIFF_TOKEN_LENGTH]
