# The part of libfabric that the plug-in uses. All but the functions in library.pxd are inline.
from libc.stdint cimport uint32_t, uint64_t


cdef extern from "<rdma/fabric.h>" nogil:
    const uint64_t FI_MSG, FI_SEND, FI_RECV, FI_TRANSMIT, FI_SOURCE, FI_CONTEXT, FI_CONTEXT2
    const uint64_t FI_ADDR_UNSPEC
    enum:
        FI_EP_RDM, FI_THREAD_DOMAIN, FI_GETWAIT
        FI_MR_LOCAL, FI_MR_VIRT_ADDR, FI_MR_ALLOCATED, FI_MR_PROV_KEY
    ctypedef uint64_t fi_addr_t
    uint32_t FI_VERSION(unsigned major, unsigned minor)
    unsigned FI_MAJOR(uint32_t version)
    unsigned FI_MINOR(uint32_t version)

    struct fid:
        pass
    struct fi_context2:
        pass
    struct fi_ep_attr:
        int type
        size_t max_msg_size
    struct fi_domain_attr:
        int threading
        int mr_mode
    struct fi_fabric_attr:
        char* prov_name
    struct fi_info:
        uint64_t caps
        uint64_t mode
        fi_ep_attr* ep_attr
        fi_domain_attr* domain_attr
        fi_fabric_attr* fabric_attr
    struct fid_fabric:
        fid fid
    int fi_close(fid* object)
    int fi_control(fid* object, int command, void* argument)

cdef extern from "<rdma/fi_errno.h>" nogil:
    enum:
        FI_EAGAIN, FI_EAVAIL, FI_EINTR

cdef extern from "<rdma/fi_domain.h>" nogil:
    enum:
        FI_CQ_FORMAT_MSG, FI_WAIT_FD, FI_WAIT_NONE, FI_WAIT_SET
    struct fid_domain:
        fid fid
    struct fid_av:
        fid fid
    struct fid_cq:
        fid fid
    struct fid_mr:
        fid fid
    struct fid_wait:
        fid fid
    struct fi_wait_attr:
        int wait_obj
        uint64_t flags
    struct fi_av_attr:
        size_t count
    struct fi_cq_attr:
        size_t size
        int format
        int wait_obj
        fid_wait* wait_set
    struct fi_cq_msg_entry:
        void* op_context
        size_t len
    struct fi_cq_err_entry:
        int err
    int fi_domain(fid_fabric* fabric, fi_info* info, fid_domain** domain, void* context)
    int fi_av_open(fid_domain* domain, fi_av_attr* attributes, fid_av** av, void* context)
    int fi_av_insert(fid_av* av, const void* addresses, size_t count, fi_addr_t* inserted,
                     uint64_t flags, void* context)
    int fi_wait_open(fid_fabric* fabric, fi_wait_attr* attributes, fid_wait** wait_set)
    int fi_cq_open(fid_domain* domain, fi_cq_attr* attributes, fid_cq** cq, void* context)
    ssize_t fi_cq_read(fid_cq* cq, void* entries, size_t count)
    ssize_t fi_cq_readerr(fid_cq* cq, fi_cq_err_entry* entry, uint64_t flags)
    int fi_trywait(fid_fabric* fabric, fid** objects, int count)
    int fi_mr_reg(fid_domain* domain, const void* memory, size_t length, uint64_t access,
                  uint64_t offset, uint64_t key, uint64_t flags, fid_mr** mr, void* context)
    void* fi_mr_desc(fid_mr* mr)

cdef extern from "<rdma/fi_endpoint.h>" nogil:
    struct fid_ep:
        fid fid
    int fi_endpoint(fid_domain* domain, fi_info* info, fid_ep** ep, void* context)
    int fi_ep_bind(fid_ep* ep, fid* object, uint64_t flags)
    int fi_enable(fid_ep* ep)
    ssize_t fi_send(fid_ep* ep, const void* data, size_t length, void* descriptor, fi_addr_t peer,
                    void* context)
    ssize_t fi_recv(fid_ep* ep, void* data, size_t length, void* descriptor, fi_addr_t peer,
                    void* context)

cdef extern from "<rdma/fi_cm.h>" nogil:
    int fi_getname(fid* ep, void* address, size_t* length)
