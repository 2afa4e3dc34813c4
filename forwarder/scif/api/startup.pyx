"""Installs the fork handlers and the lower folders' callbacks when the library loads."""
from forwarder.scif.api.dispatch cimport endpoint_close, endpoint_drain
from forwarder.scif.api.proxy_server cimport proxies_after_fork, proxy_start
from forwarder.scif.base.agent cimport agent_init
from forwarder.scif.base.syscall cimport Caller, call_enter, call_leave
from forwarder.scif.core.table cimport table_init, table_reap
from forwarder.scif.memory.fork cimport pages_install_fork_handlers
from forwarder.scif.remote.gateway_connect cimport gateway_connect_after_fork
from forwarder.scif.remote.gateway_windows cimport gateway_list_after_fork
from pyx.includes.linux cimport pthread_atfork
from pyx.includes.startup cimport at_load


cdef void in_child() noexcept nogil:
    proxies_after_fork()
    gateway_connect_after_fork()
    gateway_list_after_fork()


cdef at_load start_up() noexcept nogil:
    cdef Caller caller = call_enter()
    pages_install_fork_handlers()
    agent_init(table_reap, proxy_start)
    table_init(endpoint_close, endpoint_drain)
    pthread_atfork(NULL, NULL, in_child)
    call_leave(0, caller)
