# The addresses that a client is trying to connect to. engine/connection/dial.pyx tries them.
from pyx.includes.linux cimport sockaddr, sockaddr_storage, socklen_t

cdef struct Attempt:
    sockaddr_storage address
    socklen_t length
    int socket  # -1 unless it is under way

cdef struct ConnectAttempts:
    Attempt* attempts  # in the order to try them; NULL unless it is connecting
    size_t count
    size_t started
    int timer  # a timerfd that starts the next attempt, or -1
    int error  # the most informative errno value of the attempts that have failed

# Lists an attempt for each socket address that `address` stands for. It may block for a name.
cdef extern int attempts_prepare(ConnectAttempts* dialling, const char* address) noexcept nogil
cdef extern int attempts_add(ConnectAttempts* dialling, const sockaddr* address,
                             socklen_t length) noexcept nogil
