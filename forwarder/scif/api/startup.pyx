"""Installs the fork handlers and the lower folders' callbacks when the library loads."""
from forwarder.scif.api.dispatch cimport endpoint_drain, endpoint_end
from forwarder.scif.api.proxy_server cimport visit_start, visits_after_fork
from forwarder.scif.base.agent cimport keeper_init
from forwarder.scif.base.syscall cimport Caller, commence, conclude
from forwarder.scif.core.table cimport table_init, table_reap
from forwarder.scif.memory.fork cimport guard_pages_across_fork
from forwarder.scif.remote.gateway_connect cimport dialling_after_fork
from forwarder.scif.remote.gateway_list cimport siblings_after_fork
from pyx.includes.linux cimport pthread_atfork
from pyx.includes.startup cimport at_load


cdef void in_child() noexcept nogil:
    visits_after_fork()
    dialling_after_fork()
    siblings_after_fork()


cdef at_load start_up() noexcept nogil:
    cdef Caller caller = commence()
    guard_pages_across_fork()
    keeper_init(table_reap, visit_start)
    table_init(endpoint_end, endpoint_drain)
    pthread_atfork(NULL, NULL, in_child)
    conclude(0, caller)
