# The system calls that Cython's own libc and posix packages lack.
from libc.stdint cimport uint16_t, uint32_t, uint64_t
from posix.signal cimport sigset_t
from posix.time cimport itimerspec, timespec
from posix.types cimport off_t, pid_t, uid_t
from posix.uio cimport iovec


cdef extern from "<errno.h>" nogil:
    enum:
        ECANCELED, EKEYREJECTED

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_mutex_t:  # all zeros is an unlocked mutex
        pass
    ctypedef struct pthread_cond_t:  # all zeros is a fresh one
        pass
    ctypedef unsigned long pthread_t
    ctypedef int pthread_once_t
    int pthread_mutex_lock(pthread_mutex_t* mutex)
    int pthread_mutex_trylock(pthread_mutex_t* mutex)
    int pthread_mutex_timedlock(pthread_mutex_t* mutex, const timespec* limit)
    int pthread_mutex_unlock(pthread_mutex_t* mutex)
    int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex)
    int pthread_cond_broadcast(pthread_cond_t* condition)
    ctypedef struct pthread_rwlock_t:
        pass
    int pthread_rwlock_init(pthread_rwlock_t* lock, const void* attributes)
    int pthread_rwlock_rdlock(pthread_rwlock_t* lock)
    int pthread_rwlock_tryrdlock(pthread_rwlock_t* lock)
    int pthread_rwlock_wrlock(pthread_rwlock_t* lock)
    int pthread_rwlock_unlock(pthread_rwlock_t* lock)
    int pthread_once(pthread_once_t* once, void (*run)() noexcept nogil)
    int pthread_create(pthread_t* thread, void* attributes, void* (*run)(void*) noexcept nogil,
                       void* argument)
    int pthread_detach(pthread_t thread)
    int pthread_setname_np(pthread_t thread, const char* name)
    int pthread_sigmask(int how, const sigset_t* signals, sigset_t* previous)
    int pthread_atfork(void (*prepare)() noexcept nogil, void (*parent)() noexcept nogil,
                       void (*child)() noexcept nogil)
    pthread_t pthread_self()

cdef extern from "<signal.h>" nogil:
    enum:
        SIG_BLOCK, SIG_SETMASK, SIGPIPE
    int sigtimedwait(const sigset_t* signals, void* info, const timespec* timeout)

cdef extern from "<sched.h>" nogil:
    ctypedef struct cpu_set_t:
        pass
    int sched_yield()
    int sched_getaffinity(pid_t process, size_t size, cpu_set_t* cpus)
    int sched_setaffinity(pid_t process, size_t size, const cpu_set_t* cpus)
    int sched_getcpu()
    void CPU_CLR(int cpu, cpu_set_t* cpus)
    int CPU_COUNT(const cpu_set_t* cpus)

cdef extern from "<poll.h>" nogil:
    enum:
        POLLIN, POLLOUT, POLLERR, POLLHUP, POLLNVAL, POLLRDHUP
    struct pollfd:
        int fd
        short events
        short revents
    int poll(pollfd* descriptors, unsigned long count, int milliseconds)

cdef extern from "<sys/epoll.h>" nogil:
    enum:
        EPOLL_CLOEXEC, EPOLL_CTL_ADD, EPOLL_CTL_MOD, EPOLL_CTL_DEL, EPOLLIN, EPOLLOUT
    const uint32_t EPOLLET
    ctypedef union epoll_data_t:
        void* ptr
        uint64_t u64
    struct epoll_event:
        uint32_t events
        epoll_data_t data
    int epoll_create1(int flags)
    int epoll_ctl(int epoll, int action, int descriptor, epoll_event* event)
    int epoll_wait(int epoll, epoll_event* events, int capacity, int milliseconds)

cdef extern from "<sys/eventfd.h>" nogil:
    enum:
        EFD_CLOEXEC, EFD_NONBLOCK
    int eventfd(unsigned value, int flags)
    int eventfd_read(int descriptor, uint64_t* value)
    int eventfd_write(int descriptor, uint64_t value)

cdef extern from "<sys/mman.h>" nogil:
    enum:
        MFD_CLOEXEC, MFD_ALLOW_SEALING, MADV_POPULATE_READ, MADV_POPULATE_WRITE
        MREMAP_FIXED, MREMAP_MAYMOVE
    int memfd_create(const char* name, unsigned flags)

cdef extern from "<fcntl.h>" nogil:
    enum:
        F_DUPFD_CLOEXEC, F_SETPIPE_SZ, F_ADD_SEALS, F_SEAL_SHRINK, F_SEAL_GROW
        SPLICE_F_NONBLOCK, FALLOC_FL_KEEP_SIZE, FALLOC_FL_PUNCH_HOLE, F_OFD_GETLK, F_OFD_SETLK
        F_SEAL_SEAL, F_GET_SEALS
    int pipe2(int* ends, int flags)
    ssize_t vmsplice(int pipe, const iovec* pieces, size_t count, unsigned flags)
    ssize_t splice(int source, void* source_offset, int target, void* target_offset, size_t length,
                   unsigned flags)
    int fallocate(int file, int mode, off_t offset, off_t length)

cdef extern from "<sys/uio.h>" nogil:
    ssize_t process_vm_readv(pid_t process, const iovec* local, unsigned long local_count,
                             const iovec* remote, unsigned long remote_count, unsigned long flags)
    ssize_t process_vm_writev(pid_t process, const iovec* local, unsigned long local_count,
                              const iovec* remote, unsigned long remote_count, unsigned long flags)

cdef extern from "<sys/socket.h>" nogil:
    ctypedef uint32_t socklen_t
    enum:
        AF_UNIX, AF_INET, AF_INET6, SOCK_DGRAM
        SOCK_STREAM, SOCK_SEQPACKET, SOCK_CLOEXEC, SOCK_NONBLOCK, SOMAXCONN, SHUT_WR, SHUT_RDWR
        SOL_SOCKET, SO_ERROR, SO_REUSEADDR, SO_PEERCRED, SO_SNDBUF, SCM_RIGHTS
        MSG_NOSIGNAL, MSG_DONTWAIT, MSG_PEEK, MSG_MORE, MSG_CMSG_CLOEXEC
    struct sockaddr:
        uint16_t sa_family
    struct sockaddr_storage:
        uint16_t ss_family
    struct msghdr:
        iovec* msg_iov
        size_t msg_iovlen
        void* msg_control
        size_t msg_controllen
    struct cmsghdr:
        size_t cmsg_len
        int cmsg_level
        int cmsg_type
    struct ucred:
        pid_t pid
        uid_t uid
    cmsghdr* CMSG_FIRSTHDR(msghdr* message)
    unsigned char* CMSG_DATA(cmsghdr* header)
    size_t CMSG_SPACE(size_t length)
    size_t CMSG_LEN(size_t length)
    int socket(int family, int type, int protocol)
    int socketpair(int family, int type, int protocol, int* ends)
    int bind(int socket, const sockaddr* address, socklen_t length)
    int listen(int socket, int backlog)
    int connect(int socket, const sockaddr* address, socklen_t length)
    int accept4(int socket, sockaddr* address, socklen_t* length, int flags)
    int shutdown(int socket, int how)
    int getsockname(int socket, sockaddr* address, socklen_t* length)
    int getpeername(int socket, sockaddr* address, socklen_t* length)
    int getsockopt(int socket, int level, int name, void* value, socklen_t* length)
    int setsockopt(int socket, int level, int name, const void* value, socklen_t length)
    ssize_t send(int socket, const void* data, size_t length, int flags)
    ssize_t recv(int socket, void* data, size_t length, int flags)
    ssize_t sendmsg(int socket, const msghdr* message, int flags)
    ssize_t recvmsg(int socket, msghdr* message, int flags)

cdef extern from "<sys/un.h>" nogil:
    struct sockaddr_un:
        uint16_t sun_family
        char sun_path[108]

cdef extern from "<netinet/in.h>" nogil:
    enum:
        IPPROTO_TCP, INADDR_LOOPBACK, IN_LOOPBACKNET, INET6_ADDRSTRLEN
    struct in_addr:
        uint32_t s_addr
    struct in6_addr:
        unsigned char s6_addr[16]
    struct sockaddr_in:
        uint16_t sin_family, sin_port
        in_addr sin_addr
    struct sockaddr_in6:
        uint16_t sin6_port
        in6_addr sin6_addr
        uint32_t sin6_scope_id
    bint IN6_IS_ADDR_UNSPECIFIED(const in6_addr* address)
    bint IN6_IS_ADDR_LOOPBACK(const in6_addr* address)
    bint IN6_IS_ADDR_LINKLOCAL(const in6_addr* address)
    bint IN6_IS_ADDR_V4MAPPED(const in6_addr* address)
    uint32_t htonl(uint32_t number)

cdef extern from "<netinet/tcp.h>" nogil:
    enum:
        TCP_NODELAY, TCP_CONGESTION, TCP_USER_TIMEOUT, AF_NETLINK, TCP_ESTABLISHED
        SO_KEEPALIVE, TCP_KEEPCNT, TCP_KEEPIDLE, TCP_KEEPINTVL

cdef extern from "<netdb.h>" nogil:
    enum:
        AI_NUMERICSERV, NI_NUMERICHOST, NI_NUMERICSERV, AI_NUMERICHOST
    struct addrinfo:
        int ai_flags
        int ai_family
        int ai_socktype
        socklen_t ai_addrlen
        sockaddr* ai_addr
        addrinfo* ai_next
    int getaddrinfo(const char* host, const char* port, const addrinfo* hints, addrinfo** found)
    void freeaddrinfo(addrinfo* found)
    const char* gai_strerror(int code)
    int getnameinfo(const sockaddr* address, socklen_t length, char* host, socklen_t host_capacity,
                    char* port, socklen_t port_capacity, int flags)

cdef extern from "<unistd.h>" nogil:
    enum:
        SEEK_DATA, SEEK_HOLE
    ssize_t retried "TEMP_FAILURE_RETRY"(ssize_t call)  # makes the call again after EINTR
    int getpagesize()
    int gethostname(char* name, size_t capacity)
    int gettid()

cdef extern from "<stdlib.h>" nogil:
    enum:
        PATH_MAX
    char* realpath(const char* path, char* resolved)
    int mkostemp(char* template, int flags)

cdef extern from "<dlfcn.h>" nogil:
    enum:
        RTLD_NOLOAD, LM_ID_NEWLM
    ctypedef struct Dl_info:
        const char* dli_fname
    int dladdr(const void* address, Dl_info* info)
    void* dlmopen(long namespace, const char* path, int flags)

cdef extern from "<string.h>" nogil:
    char* strsep(char** rest, const char* separators)
    size_t strnlen(const char* text, size_t most)
    char* strcasestr(const char* text, const char* sought)
    char* strndup(const char* text, size_t limit)

cdef extern from "<ifaddrs.h>" nogil:
    struct ifaddrs:
        ifaddrs* ifa_next
        char* ifa_name
        unsigned ifa_flags
        sockaddr* ifa_addr
    int getifaddrs(ifaddrs** found)
    void freeifaddrs(ifaddrs* found)

cdef extern from "<sys/random.h>" nogil:
    ssize_t getrandom(void* data, size_t length, unsigned flags)
    int getentropy(void* place, size_t length)

cdef extern from "<sys/syscall.h>" nogil:
    enum:
        SYS_capget, SYS_userfaultfd, SYS_futex
    long syscall(long number, ...)

cdef extern from "<sys/ioctl.h>" nogil:
    int ioctl(int descriptor, unsigned long command, void* argument)

cdef extern from "<stdio.h>" nogil:
    int dprintf(int file, const char* format, ...)
    int renameat(int folder, const char* name, int new_folder, const char* new_name)

cdef extern from "<arpa/inet.h>" nogil:
    enum:
        IPPROTO_IPV6, IPV6_V6ONLY
    bint inet_aton(const char* text, in_addr* address)
    int inet_pton(int family, const char* text, void* number)
    const char* inet_ntop(int family, const void* address, char* text, socklen_t capacity)
    uint16_t htons(uint16_t number)
    uint16_t ntohs(uint16_t number)

cdef extern from "<sys/timerfd.h>" nogil:
    enum:
        TFD_CLOEXEC, TFD_NONBLOCK
    int timerfd_create(int clock, int flags)
    int timerfd_settime(int timer, int flags, const itimerspec* value, itimerspec* previous)
