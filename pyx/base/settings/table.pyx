"""The one table of settings. It drives parsing, `skiff info` and the check on their reference."""
from posix.strings cimport strcasecmp

from pyx.includes.linux cimport pthread_once, pthread_once_t

cdef Setting rows[SETTING_COUNT]
cdef pthread_once_t rows_filled


cdef void fill_rows() noexcept nogil:
    rows[0] = Setting(
        "transport", SETTING_TRANSPORTS, "auto", 0, 0,
        "Which transport to use: auto, a name, a plug-in's file, or a list in order of preference")
    rows[1] = Setting(
        "nodes", SETTING_HOSTS, "127.0.0.1,127.0.0.2", 0, 0,
        "SCIF: the host of each node, in order of node id, starting at 0")
    rows[2] = Setting(
        "node", SETTING_INTEGER, "0", 0, 65535,
        "SCIF: the node id of this process")
    rows[3] = Setting(
        "peer_timeout", SETTING_SECONDS, "30", 0.001, 1e9,
        "How long a peer may be unresponsive, or data may stall, before a waiting call fails")
    rows[4] = Setting(
        "encrypt", SETTING_BOOLEAN, "auto", 0, 0,
        "Whether to encrypt connections; auto encrypts all except those on loopback")
    rows[5] = Setting(
        "key_file", SETTING_PATH, "~/.config/skiff/key", 0, 0,
        "The file with the key that both sides share; the default one is created on first use")
    rows[6] = Setting(
        "spin_time", SETTING_SECONDS, "0.0005", 0, 60,
        "How long a waiting call or a progress thread busy-polls before it sleeps")
    rows[7] = Setting(
        "queue_depth", SETTING_INTEGER, "1024", 1, 1 << 20,
        "The most posted transfers that may be incomplete or unpolled on one endpoint")
    rows[8] = Setting(
        "message_buffer", SETTING_SIZE, "4MiB", 8192, 1 << 30,
        "How many bytes of unread messages each endpoint can hold")
    rows[9] = Setting(
        "progress_threads", SETTING_INTEGER, "0", 0, 64,
        "The number of progress threads, fixed at the first connection; 0 chooses by core count")
    rows[10] = Setting(
        "shm_cross_memory", SETTING_BOOLEAN, "true", 0, 0,
        "shm: use cross-memory attach for arrays that cannot be mapped; false uses the ring")
    rows[11] = Setting(
        "tcp_zero_copy", SETTING_BOOLEAN, "true", 0, 0,
        "tcp: send the response to a large read without copying it into the kernel")
    rows[12] = Setting(
        "rdma_device", SETTING_TEXT, "auto", 0, 0,
        "rdma: the device to use, such as mlx5_0")
    rows[13] = Setting(
        "rdma_address", SETTING_TEXT, "auto", 0, 0,
        "rdma: the local IP address to use on the device")
    rows[14] = Setting(
        "ucx_library", SETTING_PATH, "auto", 0, 0,
        "ucx: the libucp.so.0 to load, fixed when the process first uses UCX")
    rows[15] = Setting(
        "fabric_provider", SETTING_TEXT, "udp;ofi_rxd", 0, 0,
        "fabric: the libfabric provider, such as tcp;ofi_rxm")
    rows[16] = Setting(
        "tcp_streams", SETTING_INTEGER, "0", 0, 32,
        "tcp: how many streams carry a large transfer; 0 chooses by core count")
    rows[17] = Setting(
        "gpu_direct", SETTING_BOOLEAN, "false", 0, 0,
        "rdma: let the network card access CUDA memory directly (GPUDirect RDMA)")
    rows[18] = Setting(
        "allow_kernels", SETTING_BOOLEAN, "false", 0, 0,
        "Let peers run their own code in this process, and install triggered chains in it")
    rows[19] = Setting(
        "allow_allocation", SETTING_BOOLEAN, "false", 0, 0,
        "Let a listener's peers allocate windows in this process")
    rows[20] = Setting(
        "memory_quota", SETTING_SIZE, "0", 0, 1e14,
        "How many bytes a listener's peers may allocate in total; 0 means no limit")
    rows[21] = Setting(
        "workspace", SETTING_TEXT, "private", 0, 0,
        "Clients that give a daemon the same name share a worker process and its named windows")
    rows[22] = Setting(
        "c_compiler", SETTING_TEXT, "cc", 0, 0,
        "The C compiler that builds kernels for windows in host memory")
    rows[23] = Setting(
        "nvrtc_library", SETTING_PATH, "auto", 0, 0,
        "The libnvrtc.so that compiles kernels for CUDA, fixed when the process first uses it")
    rows[24] = Setting(
        "kernel_cache", SETTING_PATH, "~/.cache/skiff", 0, 0,
        "The folder in which compiled kernels are cached")
    rows[25] = Setting(
        "scif_gateway", SETTING_TEXT, "none", 0, 0,
        "SCIF: the HOST:PORT of the daemon to forward this process's calls to, or none")
    rows[26] = Setting(
        "scif_gateway_interval", SETTING_SECONDS, "0.001", 0.0001, 3600,
        "SCIF: the shortest interval at which a timer synchronises windows with the gateway")
    rows[27] = Setting(
        "servers", SETTING_ADDRESSES, "none", 0, 64,
        "The HOST:PORT of each daemon that an OpenCL program or a Cluster uses, or none")
    rows[28] = Setting(
        "server_timeout", SETTING_SECONDS, "10", 0.001, 3600,
        "How long to keep trying to connect to each of the servers")
    rows[29] = Setting(
        "group_address", SETTING_ADDRESSES, "none", 0, 1,
        "The HOST:PORT where rank 0 of a launched job listens; with none, Skiff chooses")
    rows[30] = Setting(
        "group_folder", SETTING_PATH, "~/.cache/skiff/groups", 0, 0,
        "The folder in which rank 0 publishes its address for the other ranks")
    rows[31] = Setting(
        "peer_memory", SETTING_SIZE, "1GiB", 1 << 20, 1e14,
        "How much memory one peer's window table, kernels, chains and layouts may use here")
    rows[32] = Setting(
        "log_level", SETTING_LEVEL, "off", 0, 0,
        "How much to log: off, error, warning, info or debug")
    rows[33] = Setting(
        "log_file", SETTING_PATH, "stderr", 0, 0,
        "The file to append the log to, or stderr")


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
