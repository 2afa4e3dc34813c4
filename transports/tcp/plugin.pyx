"""The tcp transport. The engine opens its sockets: the handshake's, and one for each stripe."""
from libc.stdio cimport snprintf
from libc.stdlib cimport atof, calloc
from libc.string cimport strcmp

from pyx.includes.api cimport skiff_settings
from pyx.includes.keepalive cimport keepalive_start
from pyx.includes.linux cimport IPPROTO_TCP, TCP_CONGESTION, TCP_NODELAY, setsockopt
from pyx.includes.loopback cimport stays_on_this_host
from pyx.includes.transport_api cimport (
    SKIFF_LINK_BORROWS, skiff_host, skiff_link_setup, skiff_transport,
)
from transports.common.host cimport engine, fail_memory, plugin_init
from transports.tcp.stream cimport Stream, stream_arm, stream_close, stream_recv, stream_send
from transports.tcp.zerocopy cimport pipes_close_idle


cdef int tcp_probe(const skiff_settings* settings, char* detail, size_t capacity,
                   const char* name) noexcept nogil:
    snprintf(detail, capacity, "IPv4 and IPv6 sockets")
    return 0


cdef void set_socket_options(int socket, double peer_timeout) noexcept nogil:
    cdef int on = 1
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on))
    keepalive_start(socket, peer_timeout)
    # Loopback has no congestion, and an algorithm that paces, as BBR does, halves its speed.
    if stays_on_this_host(socket):
        setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, <const char*>"reno", 4)


cdef int tcp_wrap_socket(const skiff_link_setup* setup, int socket, void** out) noexcept nogil:
    cdef Stream* stream = <Stream*>calloc(1, sizeof(Stream))
    if stream == NULL:
        engine().drop(socket)
        return fail_memory()
    stream.socket = socket
    stream.zerocopy.enabled = strcmp(engine().setting(setup.settings, "tcp_zero_copy"), "true") == 0
    set_socket_options(socket, atof(engine().setting(setup.settings, "peer_timeout")))
    out[0] = stream
    return 0


cdef int tcp_trim(void* handle) noexcept nogil:
    pipes_close_idle()
    return False


cdef public const skiff_transport* skiff_transport_open(const skiff_host* host,
                                                        const char* name) noexcept nogil:
    cdef skiff_transport* table = plugin_init(host)
    table.traits, table.frames_name = SKIFF_LINK_BORROWS, "stream"
    table.probe, table.wrap_socket, table.close = tcp_probe, tcp_wrap_socket, stream_close
    table.send, table.recv, table.arm, table.trim = stream_send, stream_recv, stream_arm, tcp_trim
    return table
