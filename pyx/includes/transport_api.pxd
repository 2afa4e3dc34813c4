# skiff_transport.h for Cython. The header documents each name.
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from posix.uio cimport iovec

from pyx.includes.api cimport SKIFF_MAX_TEXT, skiff_settings
from pyx.includes.linux cimport pollfd, sockaddr, socklen_t


cdef extern from "skiff_transport.h" nogil:
    enum:
        SKIFF_TRANSPORT_VERSION, SKIFF_MAX_OFFER, SKIFF_MAX_KEY, SKIFF_TOKEN_LENGTH
        SKIFF_LINK_INSTANT, SKIFF_LINK_PRIVATE, SKIFF_LINK_BORROWS, SKIFF_LINK_DRIVEN
        SKIFF_LINK_ORDERED, SKIFF_LINK_SEALABLE, SKIFF_LINK_KEEPALIVE
        SKIFF_LINK_GPU_DIRECT, SKIFF_LINK_ADDRESSES, SKIFF_MAX_STRIPES, SKIFF_MAX_PIECES
        SKIFF_SEND_PASSIVE, SKIFF_SEND_STABLE, SKIFF_SEND_ALL_STABLE
        SKIFF_EXPRESS_DECLINED, SKIFF_EXPRESS_DONE, SKIFF_EXPRESS_UNSURE
        SKIFF_WAKE_INPUT, SKIFF_WAKE_PASSIVE, SKIFF_WAKE_ROOM, SKIFF_NOTIFICATION_SIZE

    ctypedef struct skiff_host:
        uint32_t size
        int (*fail)(int code, const char* format, ...) noexcept nogil
        const char* (*setting)(const skiff_settings* settings, const char* name) noexcept nogil
        int (*keep)(int descriptor) noexcept nogil
        void (*drop)(int descriptor) noexcept nogil

    ctypedef struct skiff_link_setup:
        const skiff_settings* settings
        const sockaddr* local
        const sockaddr* peer
        socklen_t local_length
        socklen_t peer_length
        const unsigned char* token
        bint automatic
        const char* name
        const unsigned char* stripe_tokens
        bint is_stripe

    ctypedef struct skiff_region:
        void* memory
        uint64_t length
        uint32_t access
        int file
        uint64_t file_offset
        uint32_t kind
        unsigned char notification[SKIFF_NOTIFICATION_SIZE]

    ctypedef struct skiff_reach:
        void* mapped
        uint64_t native
        char reason[SKIFF_MAX_TEXT]

    ctypedef struct skiff_errand:
        uint8_t kind
        uint8_t flags
        uint64_t offset
        uint64_t length
        void* local

    ctypedef struct skiff_access:
        uint8_t kind
        uint8_t follows
        uint64_t native
        uint64_t offset
        uint64_t length
        void* local
        uint64_t local_run
        uint8_t on_device
        uint64_t total
        uint64_t extent
        void* extent_start
        void* registration
        uint8_t* notified

    ctypedef struct skiff_link_counters:
        uint64_t registrations
        uint64_t work_requests

# The engine's callback that serves one inline request from the peer.
ctypedef int (*InlineRequestHandler)(void* context, const skiff_errand* errand) noexcept nogil

cdef extern from "skiff_transport.h" nogil:
    ctypedef struct skiff_transport:
        uint32_t version
        uint32_t size
        uint32_t traits
        const char* frames_name
        const char* native_name
        int (*probe)(const skiff_settings* settings, char* detail, size_t capacity,
                     const char* name) noexcept nogil
        int (*offer)(const skiff_link_setup* setup, void* offer, void** link) noexcept nogil
        int (*connect)(const skiff_link_setup* setup, const void* offer, size_t length,
                       void* answer, void** link) noexcept nogil
        int (*join)(void* link, const void* answer, size_t length) noexcept nogil
        int (*establish)(void* link, pollfd* wait) noexcept nogil
        void (*adopt)(void* link, int kept_socket) noexcept nogil
        ssize_t (*send)(void* link, const iovec* pieces, int count, unsigned flags) noexcept nogil
        ssize_t (*recv)(void* link, const iovec* pieces, int count) noexcept nogil
        ssize_t (*view)(void* link, const void** data) noexcept nogil
        void (*consume)(void* link, size_t length) noexcept nogil
        int (*arm)(void* link, unsigned wake, pollfd* wait) noexcept nogil
        void (*close)(void* link) noexcept nogil
        int (*waker_core)(void* link) noexcept nogil
        int (*expose)(void* link, const skiff_region* region, void* key) noexcept nogil
        void (*conceal)(void* link, const skiff_region* region) noexcept nogil
        int (*attach)(void* link, const void* key, size_t key_length, uint64_t length,
                      uint32_t access, skiff_reach* reach) noexcept nogil
        void (*detach)(void* link, void* mapped, uint64_t native, uint64_t length) noexcept nogil
        ssize_t (*put)(void* link, uint64_t native, const iovec* local, int local_count,
                       iovec* remote, int remote_count) noexcept nogil
        ssize_t (*get)(void* link, uint64_t native, const iovec* local, int local_count,
                       iovec* remote, int remote_count) noexcept nogil
        ssize_t (*start)(void* link, const skiff_access* access) noexcept nogil
        int (*submit)(void* link) noexcept nogil
        uint64_t (*landed)(void* link) noexcept nogil
        void (*abort)(void* link) noexcept nogil
        int (*express)(void* link, const skiff_errand* errand) noexcept nogil
        int (*progress)(void* link, InlineRequestHandler run, void* context) noexcept nogil
        void* (*stripe)(void* link, int index) noexcept nogil
        void (*adopt_stripe)(void* link, int index, int kept_socket) noexcept nogil
        int (*trim)(void* link) noexcept nogil
        uint64_t (*completed)(void* link) noexcept nogil
        uint32_t* (*shared_word)(void* link, int ours) noexcept nogil
        int (*wrap_socket)(const skiff_link_setup* setup, int kept_socket,
                           void** link) noexcept nogil
        void* (*register_buffer)(void* link, void* memory, uint64_t length) noexcept nogil
        void (*deregister_buffer)(void* registration) noexcept nogil
        skiff_link_counters (*counters)(void* link) noexcept nogil
