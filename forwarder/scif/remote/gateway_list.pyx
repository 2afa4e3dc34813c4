"""The list of gateway endpoints. A message on one may announce data in another's window."""
from libc.string cimport memset

from forwarder.scif.common.shadow cimport changes_scan
from forwarder.scif.remote.rpc cimport rpc_call
from forwarder.scif.request cimport EXCHANGE, PULL, Request, request_of
from pyx.includes.atomic cimport atomic_get
from pyx.includes.linux cimport (
    pthread_mutex_lock, pthread_mutex_unlock, pthread_rwlock_rdlock, pthread_rwlock_t,
    pthread_rwlock_unlock, pthread_rwlock_wrlock,
)

cdef pthread_rwlock_t lock
cdef GatewayClient* clients


cdef void gateway_list_add(GatewayClient* client) noexcept nogil:
    global clients
    pthread_rwlock_wrlock(&lock)
    client.next, clients = clients, client
    pthread_rwlock_unlock(&lock)


cdef void gateway_list_remove(GatewayClient* client) noexcept nogil:
    cdef GatewayClient** entry = &clients
    pthread_rwlock_wrlock(&lock)
    while entry[0] != client:
        entry = &entry[0].next
    entry[0] = client.next
    pthread_rwlock_unlock(&lock)


cdef void gateway_list_exchange(const GatewayClient* skip, int direction) noexcept nogil:
    cdef Request req = request_of(EXCHANGE, 0)
    req.options = direction
    pthread_rwlock_rdlock(&lock)
    cdef GatewayClient* client = clients
    while client != NULL:
        if client != skip and atomic_get(&client.shadow_bytes):
            pthread_mutex_lock(&client.rpc_lock)
            if direction == PULL or changes_scan(client.shadows, 0):
                rpc_call(&client.stream, &req, client.shadows)
            pthread_mutex_unlock(&client.rpc_lock)
        client = client.next
    pthread_rwlock_unlock(&lock)


cdef void gateway_list_after_fork() noexcept nogil:
    global clients
    clients = NULL
    memset(&lock, 0, sizeof(lock))
