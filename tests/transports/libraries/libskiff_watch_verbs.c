/* Stands in front of ibv_modify_qp, and keeps what the device reports of a ready queue pair. */
#include <dlfcn.h>
#include <infiniband/verbs.h>

int traffic_class = -1, service_level = -1, ack_timeout = -1;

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
