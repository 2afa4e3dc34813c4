# The part of libibverbs and librdmacm that the plug-in uses.
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from pyx.includes.linux cimport sockaddr


cdef extern from "<infiniband/verbs.h>" nogil:
    enum:
        IBV_TRANSPORT_IB, IBV_PORT_ACTIVE, IBV_LINK_LAYER_ETHERNET, IBV_QPT_RC
        IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS
        IBV_ACCESS_LOCAL_WRITE, IBV_ACCESS_REMOTE_WRITE, IBV_ACCESS_REMOTE_READ
        IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ
        IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RECV_RDMA_WITH_IMM, IBV_WC_WITH_IMM
        IBV_SEND_SIGNALED, IBV_SEND_SOLICITED, IBV_SEND_INLINE, IBV_SEND_FENCE, IBV_WC_SUCCESS

    struct ibv_device:
        int transport_type
        char name[64]
    struct ibv_context:
        ibv_device* device
        int num_comp_vectors
    struct ibv_device_attr:
        int max_qp_rd_atom
        int max_qp_init_rd_atom
    struct ibv_port_attr:
        int state
        int active_mtu
        uint32_t max_msg_sz
        uint8_t link_layer
    struct ibv_pd
    struct ibv_mr:
        void* addr
        size_t length
        uint32_t lkey
        uint32_t rkey
    struct ibv_comp_channel:
        int fd
    struct ibv_cq
    struct ibv_qp:
        uint32_t qp_num
    struct ibv_qp_cap:
        uint32_t max_send_wr
        uint32_t max_recv_wr
        uint32_t max_send_sge
        uint32_t max_recv_sge
        uint32_t max_inline_data
    struct ibv_qp_init_attr:
        ibv_cq* send_cq
        ibv_cq* recv_cq
        ibv_qp_cap cap
        int qp_type
    struct ibv_qp_attr:
        int qp_state
        uint8_t max_rd_atomic
        uint8_t max_dest_rd_atomic
        uint8_t timeout
        uint8_t service_level "ah_attr.sl"
        uint8_t traffic_class "ah_attr.grh.traffic_class"
    struct ibv_sge:
        uint64_t addr
        uint32_t length
        uint32_t lkey
    struct ibv_send_wr:
        uint64_t wr_id
        ibv_send_wr* next
        ibv_sge* sg_list
        int num_sge
        int opcode
        unsigned send_flags
        uint32_t imm_data
        uint64_t remote_addr "wr.rdma.remote_addr"
        uint32_t rkey "wr.rdma.rkey"
    struct ibv_recv_wr:
        uint64_t wr_id
        ibv_recv_wr* next
        ibv_sge* sg_list
        int num_sge
    struct ibv_wc:
        uint64_t wr_id
        int status
        int opcode
        unsigned wc_flags
        uint32_t imm_data
        uint32_t byte_len

    ibv_context* ibv_open_device(ibv_device* device)
    int ibv_query_device(ibv_context* context, ibv_device_attr* attributes)
    int ibv_query_port(ibv_context* context, uint8_t port, ibv_port_attr* attributes)
    const char* ibv_port_state_str(int state)
    const char* ibv_wc_status_str(int status)
    int ibv_fork_init()
    ibv_pd* ibv_alloc_pd(ibv_context* context)
    int ibv_dealloc_pd(ibv_pd* pd)
    ibv_mr* ibv_reg_mr(ibv_pd* pd, void* memory, size_t length, unsigned access)
    int ibv_dereg_mr(ibv_mr* mr)
    ibv_comp_channel* ibv_create_comp_channel(ibv_context* context)
    int ibv_destroy_comp_channel(ibv_comp_channel* channel)
    ibv_cq* ibv_create_cq(ibv_context* context, int size, void* owner, ibv_comp_channel* channel,
                          int vector)
    int ibv_destroy_cq(ibv_cq* cq)
    int ibv_poll_cq(ibv_cq* cq, int capacity, ibv_wc* completions)
    int ibv_req_notify_cq(ibv_cq* cq, int solicited_only)
    int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** owner)
    void ibv_ack_cq_events(ibv_cq* cq, unsigned count)
    ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* attributes)
    int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attributes, int mask)
    int ibv_destroy_qp(ibv_qp* qp)
    int ibv_post_send(ibv_qp* qp, ibv_send_wr* first, ibv_send_wr** bad_request)
    int ibv_post_recv(ibv_qp* qp, ibv_recv_wr* first, ibv_recv_wr** bad_request)

cdef extern from "<arpa/inet.h>" nogil:
    uint32_t htonl(uint32_t number)
    uint32_t ntohl(uint32_t number)

cdef extern from "<rdma/rdma_cma.h>" nogil:
    enum:
        RDMA_PS_TCP, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS
        RDMA_CM_EVENT_ADDR_RESOLVED, RDMA_CM_EVENT_ROUTE_RESOLVED, RDMA_CM_EVENT_CONNECT_REQUEST
        RDMA_CM_EVENT_CONNECT_RESPONSE, RDMA_CM_EVENT_ESTABLISHED

    struct rdma_event_channel:
        int fd
    struct rdma_cm_id:
        ibv_context* verbs
        uint8_t port_num
    struct rdma_conn_param:
        const void* private_data
        uint8_t private_data_len
        uint8_t responder_resources
        uint8_t initiator_depth
        uint8_t retry_count
        uint8_t rnr_retry_count
        uint32_t qp_num
    struct rdma_cm_event:
        rdma_cm_id* id
        int event
        int status
        rdma_conn_param conn "param.conn"

    rdma_event_channel* rdma_create_event_channel()
    void rdma_destroy_event_channel(rdma_event_channel* events)
    int rdma_get_cm_event(rdma_event_channel* events, rdma_cm_event** event)
    int rdma_ack_cm_event(rdma_cm_event* event)
    const char* rdma_event_str(int event)
    int rdma_create_id(rdma_event_channel* events, rdma_cm_id** id, void* owner, int port_space)
    int rdma_destroy_id(rdma_cm_id* id)
    int rdma_set_option(rdma_cm_id* id, int level, int name, void* value, size_t length)
    int rdma_bind_addr(rdma_cm_id* id, sockaddr* address)
    sockaddr* rdma_get_local_addr(rdma_cm_id* id)
    int rdma_listen(rdma_cm_id* id, int backlog)
    int rdma_resolve_addr(rdma_cm_id* id, sockaddr* source, sockaddr* peer, int milliseconds)
    int rdma_resolve_route(rdma_cm_id* id, int milliseconds)
    int rdma_init_qp_attr(rdma_cm_id* id, ibv_qp_attr* attributes, int* mask)
    int rdma_connect(rdma_cm_id* id, rdma_conn_param* params)
    int rdma_accept(rdma_cm_id* id, rdma_conn_param* params)
    int rdma_establish(rdma_cm_id* id)
