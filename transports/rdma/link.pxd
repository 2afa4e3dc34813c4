# The state of an rdma link.
from libc.stdint cimport uint32_t, uint64_t, uint8_t

from pyx.includes.transport_api cimport (
    SKIFF_NOTIFICATION_SIZE, SKIFF_TOKEN_LENGTH, skiff_link_counters,
)
from transports.common.channel cimport Channel
from transports.rdma.verbs cimport (
    ibv_comp_channel, ibv_cq, ibv_mr, ibv_pd, ibv_qp, ibv_send_wr, ibv_sge, rdma_cm_id,
    rdma_event_channel,
)

cdef enum:
    SQ_DEPTH = 256
    SLOT_SIZE = 12 << 10
    BOUNCE_SIZE = 512 << 10

# An entry of the send queue.
cdef struct WorkRequest:
    ibv_send_wr request
    ibv_sge piece
    void* destination  # of a read that lands in the bounce buffer
    uint64_t started  # these two are the link's counts once it was queued
    uint64_t bounced

# A temporary registration. It ends once the first `until` entries of the send queue have retired.
cdef struct Pin:
    Pin* next
    ibv_mr* mr
    uint64_t until

# Which completions raise an event on the completion channel.
cdef enum ArmState:
    NOT_ARMED
    ARMED_SOLICITED
    ARMED_ALL

cdef struct PackedRkey:
    uint64_t address
    uint32_t rkey
    uint32_t notification  # its number, or 0

cdef struct Notification:
    unsigned char frame[SKIFF_NOTIFICATION_SIZE]
    uint32_t next_idle

cdef struct Link:
    Channel channel
    unsigned char token[SKIFF_TOKEN_LENGTH]
    rdma_event_channel* events
    rdma_cm_id* listen_id  # only until the client has connected
    rdma_cm_id* id
    bint connected
    uint8_t traffic_class  # these three are 0 unless a setting gives them
    uint8_t service_level
    uint8_t ack_timeout
    skiff_link_counters counters

    ibv_pd* pd
    ibv_comp_channel* comp_channel
    ibv_cq* cq
    ibv_qp* qp
    ibv_mr* channel_mr
    char* bounce
    uint32_t max_inline
    uint32_t max_message
    int max_reads_out  # RDMA reads in flight, from us and to us
    int max_reads_in
    ArmState armed

    WorkRequest work[SQ_DEPTH]
    uint64_t queued  # these four count entries
    uint64_t posted
    uint64_t signalled
    uint64_t retired
    uint64_t retired_at_probe  # these two are 1 more than that; see queues_probe
    uint64_t retired_at_restart
    uint64_t started  # these count bytes
    uint64_t landed
    uint64_t bounced
    uint64_t bounce_freed
    int bounced_reads

    ibv_mr* large_tx  # these are NULL until they are needed; see large_slots.pyx
    ibv_mr* large_rx
    PackedRkey peer_large_rx
    bint is_large_rx_tried
    bint owes_rkey  # the peer has yet to be told of `large_rx`

    Notification* notifications  # of our windows, by number
    uint32_t notification_count
    uint32_t idle_notification

    void* mr_table
    Pin* first_pin
    Pin* last_pin
    Pin* transfer_pin  # covers the pieces of the current transfer
    uint64_t extent_left  # if that covers a whole strided buffer, the bytes that have yet to start
    uint64_t pinned  # bytes, in all pins
