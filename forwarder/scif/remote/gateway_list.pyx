"""The process's forwarded endpoints. A message on one may announce data in another's window."""
from libc.string cimport memset

from forwarder.scif.common.shadow cimport changes_note
from forwarder.scif.remote.rpc cimport errand_ask
from forwarder.scif.request cimport EXCHANGE, PULLS, Order, order_of
from pyx.includes.atomic cimport atomic_get
from pyx.includes.linux cimport (
    pthread_mutex_lock, pthread_mutex_unlock, pthread_rwlock_rdlock, pthread_rwlock_t,
    pthread_rwlock_unlock, pthread_rwlock_wrlock,
)

cdef pthread_rwlock_t lock
cdef Forwarding* newest


cdef void siblings_add(Forwarding* forwarding) noexcept nogil:
    global newest
    pthread_rwlock_wrlock(&lock)
    forwarding.sibling, newest = newest, forwarding
    pthread_rwlock_unlock(&lock)


cdef void siblings_remove(Forwarding* forwarding) noexcept nogil:
    cdef Forwarding** link = &newest
    pthread_rwlock_wrlock(&lock)
    while link[0] != forwarding:
        link = &link[0].sibling
    link[0] = forwarding.sibling
    pthread_rwlock_unlock(&lock)


cdef void siblings_exchange(const Forwarding* spared, int direction) noexcept nogil:
    cdef Order order = order_of(EXCHANGE, 0)
    order.traits = direction
    pthread_rwlock_rdlock(&lock)
    cdef Forwarding* forwarding = newest
    while forwarding != NULL:
        if forwarding != spared and atomic_get(&forwarding.shadowed):
            pthread_mutex_lock(&forwarding.turn)
            if direction == PULLS or changes_note(forwarding.shadows, 0):
                errand_ask(&forwarding.wire, &order, forwarding.shadows)
            pthread_mutex_unlock(&forwarding.turn)
        forwarding = forwarding.sibling
    pthread_rwlock_unlock(&lock)


cdef void siblings_after_fork() noexcept nogil:
    global newest
    newest = NULL
    memset(&lock, 0, sizeof(lock))
