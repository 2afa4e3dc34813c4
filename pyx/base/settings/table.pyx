"""The one table of settings. It drives parsing, `skiff info` and the check on their reference."""
from posix.strings cimport strcasecmp

from pyx.includes.debug cimport check
from pyx.includes.linux cimport pthread_once, pthread_once_t

cdef Setting rows[SETTING_COUNT]
cdef size_t row_count
cdef pthread_once_t rows_filled


cdef void add(const char* name, SettingType type, const char* default_value, double minimum,
              double maximum, const char* help) noexcept nogil:
    global row_count
    check(row_count < SETTING_COUNT)
    rows[row_count] = Setting(name, type, default_value, minimum, maximum, help)
    row_count += 1


cdef void fill_rows() noexcept nogil:
    add("transport", SETTING_TRANSPORTS, "auto", 0, 0,
        "Which transport to use: auto, a name, a plug-in's file, or a list in order of preference")
    add("nodes", SETTING_HOSTS, "127.0.0.1,127.0.0.2", 0, 0,
        "SCIF: the host of each node, in order of node id, starting at 0")
    add("node", SETTING_INTEGER, "0", 0, 65535, "SCIF: the node id of this process")
    add("peer_timeout", SETTING_SECONDS, "30", 0.001, 1e9,
        "How long a peer may be unresponsive, or data may stall, before a waiting call fails")
    add("encrypt", SETTING_BOOLEAN, "auto", 0, 0,
        "Whether to encrypt connections; auto encrypts all except those on loopback")
    add("key_file", SETTING_PATH, "~/.config/skiff/key", 0, 0,
        "The file with the key that both sides share; the default one is created on first use")
    add("spin_time", SETTING_SECONDS, "0.0005", 0, 60,
        "How long a waiting call or a progress thread busy-polls before it sleeps")
    add("queue_depth", SETTING_INTEGER, "1024", 1, 1 << 20,
        "The most posted transfers that may be incomplete or unpolled on one endpoint")
    add("message_buffer", SETTING_SIZE, "4MiB", 8192, 1 << 30,
        "How many bytes of unread messages each endpoint can hold")
    add("progress_threads", SETTING_INTEGER, "0", 0, 64,
        "The number of progress threads, fixed at the first connection; 0 chooses by core count")
    add("shm_cross_memory", SETTING_BOOLEAN, "true", 0, 0,
        "shm: use cross-memory attach for arrays that cannot be mapped; false uses the ring")
    add("tcp_zero_copy", SETTING_BOOLEAN, "true", 0, 0,
        "tcp: send the response to a large read without copying it into the kernel")
    add("rdma_device", SETTING_TEXT, "auto", 0, 0, "rdma: the device to use, such as mlx5_0")
    add("rdma_address", SETTING_TEXT, "auto", 0, 0,
        "rdma: the local IP address to use on the device")
    add("rdma_traffic_class", SETTING_INTEGER, "0", 0, 255,
        "rdma: the traffic class of RoCE packets, which is DSCP times 4; 0 keeps the port's own")
    add("rdma_service_level", SETTING_INTEGER, "0", 0, 15,
        "rdma: the service level of packets; 0 keeps the one that the route has")
    add("rdma_ack_timeout", SETTING_INTEGER, "0", 0, 31,
        "rdma: resend a packet after 4.096 us times 2 to this power; 0 keeps the route's time")
    add("ucx_library", SETTING_PATH, "auto", 0, 0,
        "ucx: the libucp.so.0 to load, fixed when the process first uses UCX")
    add("fabric_provider", SETTING_TEXT, "udp;ofi_rxd", 0, 0,
        "fabric: the libfabric provider, such as tcp;ofi_rxm")
    add("tcp_streams", SETTING_INTEGER, "0", 0, 32,
        "tcp: how many streams carry a large transfer; 0 chooses by core count")
    add("gpu_direct", SETTING_BOOLEAN, "false", 0, 0,
        "rdma: let the network card access CUDA memory directly (GPUDirect RDMA)")
    add("allow_kernels", SETTING_BOOLEAN, "false", 0, 0,
        "Let peers run their own code in this process, and install triggered chains in it")
    add("allow_allocation", SETTING_BOOLEAN, "false", 0, 0,
        "Let a listener's peers allocate windows in this process")
    add("memory_quota", SETTING_SIZE, "0", 0, 1e14,
        "How many bytes a listener's peers may allocate in total; 0 means no limit")
    add("workspace", SETTING_TEXT, "private", 0, 0,
        "Clients that give a daemon the same name share a worker process and its named windows")
    add("c_compiler", SETTING_TEXT, "cc", 0, 0,
        "The C compiler that builds kernels for windows in host memory")
    add("nvrtc_library", SETTING_PATH, "auto", 0, 0,
        "The libnvrtc.so that compiles kernels for CUDA, fixed when the process first uses it")
    add("kernel_cache", SETTING_PATH, "~/.cache/skiff", 0, 0,
        "The folder in which compiled kernels are cached")
    add("scif_gateway", SETTING_TEXT, "none", 0, 0,
        "SCIF: the HOST:PORT of the daemon to forward this process's calls to, or none")
    add("scif_gateway_interval", SETTING_SECONDS, "0.001", 0.0001, 3600,
        "SCIF: the shortest interval at which a timer synchronises windows with the gateway")
    add("servers", SETTING_ADDRESSES, "none", 0, 64,
        "The HOST:PORT of each daemon that an OpenCL program or a Cluster uses, or none")
    add("server_timeout", SETTING_SECONDS, "10", 0.001, 3600,
        "How long to keep trying to connect to each of the servers")
    add("group_address", SETTING_ADDRESSES, "none", 0, 1,
        "The HOST:PORT where rank 0 of a launched job listens; with none, Skiff chooses")
    add("group_folder", SETTING_PATH, "~/.cache/skiff/groups", 0, 0,
        "The folder in which rank 0 publishes its address for the other ranks")
    add("peer_memory", SETTING_SIZE, "1GiB", 1 << 20, 1e14,
        "How much memory one peer's window table, kernels, chains and layouts may use here")
    add("log_level", SETTING_LEVEL, "off", 0, 0,
        "How much to log: off, error, warning, info or debug")
    add("log_file", SETTING_PATH, "stderr", 0, 0, "The file to append the log to, or stderr")


cdef const Setting* setting_row(size_t index) noexcept nogil:
    pthread_once(&rows_filled, fill_rows)
    return &rows[index]


cdef int setting_find(const char* name) noexcept nogil:
    cdef int index
    for index in range(SETTING_COUNT):
        if strcasecmp(name, setting_row(index).name) == 0:
            return index
    return -1


cdef const char* setting_type_name(SettingType type) noexcept nogil:
    cdef const char** names = ["boolean", "integer", "seconds", "size", "text", "path", "hosts",
                               "addresses", "transports", "level"]  # in SettingType's order
    return names[<int>type]
