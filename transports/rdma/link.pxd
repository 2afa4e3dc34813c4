from libc.stdint cimport uint32_t, uint64_t

from transports.common.channel cimport Channel
from transports.contract cimport SKIFF_TOKEN_LENGTH
from transports.rdma.verbs cimport (
    ibv_comp_channel, ibv_cq, ibv_mr, ibv_pd, ibv_qp, ibv_send_wr, ibv_sge, rdma_cm_id,
    rdma_event_channel,
)

cdef enum:
    DEPTH = 256
    SLOT_SIZE = 12 << 10
    BOUNCE_SIZE = 128 << 10

# An entry of the send queue.
cdef struct Work:
    ibv_send_wr request
    ibv_sge piece
    void* destination  # of a read that lands in the bounce buffer
    uint64_t started  # these two are the link's counts once it was queued
    uint64_t bounced

# A registration that ends when the work that uses it has.
cdef struct Pin:
    Pin* next
    ibv_mr* mr
    uint64_t until

cdef enum Alarm:
    SILENT
    FOR_MESSAGES
    FOR_EVERYTHING

cdef struct Link:
    Channel channel
    unsigned char token[SKIFF_TOKEN_LENGTH]
    rdma_event_channel* events
    rdma_cm_id* door  # listens until the client has come
    rdma_cm_id* id
    bint connected

    ibv_pd* pd
    ibv_comp_channel* bell
    ibv_cq* cq
    ibv_qp* qp
    ibv_mr* own_memory
    char* bounce
    uint32_t inline_limit
    uint32_t largest_message
    int reads_out  # how many reads the device can have under way, each way
    int reads_in
    Alarm alarm

    Work work[DEPTH]
    uint64_t queued  # these four count entries
    uint64_t posted
    uint64_t signalled
    uint64_t retired
    uint64_t started  # these count bytes
    uint64_t landed
    uint64_t bounced
    uint64_t bounce_freed
    int bounced_reads

    void* registry
    Pin* first_pin
    Pin* last_pin
    Pin* transfer_pin  # serves the pieces of the present transfer
    uint64_t pinned
