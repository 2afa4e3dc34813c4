from pyx.includes.api cimport skiff_endpoint


# An endpoint to our client's worker at another daemon, or NULL. It is never closed.
cdef extern skiff_endpoint* peer_connect(const char* address, const char* workspace,
                                         skiff_endpoint* client) noexcept nogil
