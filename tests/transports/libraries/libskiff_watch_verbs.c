/* Stands in front of libibverbs. It keeps what the device reports of a ready queue pair, and with
 * `stalls` set it holds a read back until something else is posted. */
#include <dlfcn.h>
#include <infiniband/verbs.h>

int traffic_class = -1, service_level = -1, ack_timeout = -1, stalls;
static int (*post_send)(struct ibv_qp *, struct ibv_send_wr *, struct ibv_send_wr **);

static void *real(const char *name) { return dlsym(dlopen("libibverbs.so.1", RTLD_NOW), name); }

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask) {
    __typeof__(ibv_modify_qp) *modify = real("ibv_modify_qp");
    __typeof__(ibv_query_qp) *query = real("ibv_query_qp");
    struct ibv_qp_attr reported;
    struct ibv_qp_init_attr unused;
    int result = modify(qp, attributes, mask);
    if (result == 0 && attributes->qp_state == IBV_QPS_RTR) service_level = attributes->ah_attr.sl;
    if (result == 0 && attributes->qp_state == IBV_QPS_RTS &&
        query(qp, &reported, IBV_QP_AV | IBV_QP_TIMEOUT, &unused) == 0) {
        traffic_class = reported.ah_attr.grh.traffic_class;
        ack_timeout = reported.timeout;
    }
    return result;
}

static int post_or_hold(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad) {
    static struct ibv_send_wr *held;
    if (stalls && first->opcode == IBV_WR_RDMA_READ) {
        stalls = 0;
        held = first;
        return 0;
    }
    int result = held ? post_send(qp, held, bad) : 0;
    held = NULL;
    return result ?: post_send(qp, first, bad);
}

struct ibv_context *ibv_open_device(struct ibv_device *device) {
    struct ibv_context *context = ((__typeof__(ibv_open_device) *)real("ibv_open_device"))(device);
    if (context) {
        post_send = context->ops.post_send;
        context->ops.post_send = post_or_hold;
    }
    return context;
}
