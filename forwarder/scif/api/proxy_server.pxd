# Serves, on a new thread, a socket that the agent has accepted. It takes over the socket.
cdef extern void proxy_start(int socket) noexcept nogil
cdef extern void proxies_after_fork() noexcept nogil
