# What dial.pyx keeps for a connection.
from pyx.includes.linux cimport sockaddr, sockaddr_storage, socklen_t

cdef struct Attempt:
    sockaddr_storage address
    socklen_t length
    int socket  # -1 unless it is under way

cdef struct Dialling:
    Attempt* attempts  # in the order to try them; NULL unless it is dialling
    size_t count
    size_t started
    int timer  # for the next one's start, or -1
    int error  # the errno value that says most about those that have failed

# Lists an attempt for each socket address that `address` stands for. It may block for a name.
cdef extern int dialling_prepare(Dialling* dialling, const char* address) noexcept nogil
cdef extern int dialling_add(Dialling* dialling, const sockaddr* address,
                             socklen_t length) noexcept nogil
