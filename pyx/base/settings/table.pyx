"""The one table of settings. It drives parsing, `skiff info` and the check on their reference."""
from posix.strings cimport strcasecmp

from pyx.includes.linux cimport pthread_once, pthread_once_t

cdef Setting rows[SETTING_COUNT]
cdef pthread_once_t rows_filled


cdef void fill_rows() noexcept nogil:
    rows[0] = Setting(
        "transport", SETTING_TRANSPORTS, "auto", 0, 0,
        "The transport to use: auto, one name or plug-in file, or a list in order of preference")
    rows[1] = Setting(
        "nodes", SETTING_HOSTS, "127.0.0.1,127.0.0.2", 0, 0,
        "SCIF: the host of each node, by node id from 0")
    rows[2] = Setting(
        "node", SETTING_INTEGER, "0", 0, 65535,
        "SCIF: this process's node id")
    rows[3] = Setting(
        "peer_timeout", SETTING_SECONDS, "30", 0.001, 1e9,
        "How long a peer may leave probes unanswered, or data fail to arrive, before a wait fails")
    rows[4] = Setting(
        "encrypt", SETTING_BOOLEAN, "auto", 0, 0,
        "auto encrypts all that leaves loopback, true also what stays there, and false nothing")
    rows[5] = Setting(
        "key_file", SETTING_PATH, "~/.config/skiff/key", 0, 0,
        "The key that both sides must hold; the default one is created on first use")
    rows[6] = Setting(
        "spin_time", SETTING_SECONDS, "0.0005", 0, 60,
        "How long a waiting caller or a background thread spins before it sleeps")
    rows[7] = Setting(
        "queue_depth", SETTING_INTEGER, "1024", 1, 1 << 20,
        "How many posted transfers an endpoint may have unfinished or unpolled")
    rows[8] = Setting(
        "message_buffer", SETTING_SIZE, "4MiB", 8192, 1 << 30,
        "How many bytes of unread messages a receiver holds for each endpoint")
    rows[9] = Setting(
        "progress_threads", SETTING_INTEGER, "0", 0, 64,
        "Background threads, fixed at a process's first connection; 0 goes by the core count")
    rows[10] = Setting(
        "shm_cross_memory", SETTING_BOOLEAN, "true", 0, 0,
        "shm: reach the peer's own arrays by cross-memory attach; false uses the ring")
    rows[11] = Setting(
        "tcp_zero_copy", SETTING_BOOLEAN, "true", 0, 0,
        "tcp: answer large reads without copying them into the kernel")
    rows[12] = Setting(
        "rdma_device", SETTING_TEXT, "auto", 0, 0,
        "rdma: the device to use, such as mlx5_0")
    rows[13] = Setting(
        "rdma_address", SETTING_TEXT, "auto", 0, 0,
        "rdma: this side's IP address on the device")
    rows[14] = Setting(
        "ucx_library", SETTING_PATH, "auto", 0, 0,
        "ucx: the libucp.so.0 to load, fixed at a process's first use of UCX")
    rows[15] = Setting(
        "fabric_provider", SETTING_TEXT, "udp;ofi_rxd", 0, 0,
        "fabric: the libfabric provider, such as tcp;ofi_rxm")
    rows[16] = Setting(
        "tcp_streams", SETTING_INTEGER, "0", 0, 32,
        "tcp: how many streams carry a large transfer; 0 goes by the core count")
    rows[17] = Setting(
        "gpu_direct", SETTING_BOOLEAN, "false", 0, 0,
        "rdma: register CUDA windows with the card itself (GPUDirect)")
    rows[18] = Setting(
        "allow_kernels", SETTING_BOOLEAN, "false", 0, 0,
        "Let peers run their own code in this process, and leave chains here")
    rows[19] = Setting(
        "allow_allocation", SETTING_BOOLEAN, "false", 0, 0,
        "Let a listener's peers allocate windows in this process")
    rows[20] = Setting(
        "memory_quota", SETTING_SIZE, "0", 0, 1e14,
        "How many bytes a listener's peers may allocate in all; 0 is no limit")
    rows[21] = Setting(
        "workspace", SETTING_TEXT, "private", 0, 0,
        "At a daemon, share a worker and its named windows with the clients that give this name")
    rows[22] = Setting(
        "c_compiler", SETTING_TEXT, "cc", 0, 0,
        "The program that compiles kernels for host windows")
    rows[23] = Setting(
        "nvrtc_library", SETTING_PATH, "auto", 0, 0,
        "The libnvrtc.so that compiles kernels for CUDA, fixed at a process's first use of it")
    rows[24] = Setting(
        "kernel_cache", SETTING_PATH, "~/.cache/skiff", 0, 0,
        "The folder that keeps compiled kernels")
    rows[25] = Setting(
        "scif_gateway", SETTING_TEXT, "none", 0, 0,
        "SCIF: the HOST:PORT of the daemon that carries out this process's calls, or none")
    rows[26] = Setting(
        "scif_gateway_interval", SETTING_SECONDS, "0.001", 0.0001, 3600,
        "SCIF: the shortest pause between timed exchanges of windows with the gateway")
    rows[27] = Setting(
        "servers", SETTING_ADDRESSES, "none", 0, 64,
        "The HOST:PORT of each daemon whose devices an OpenCL program or a Cluster sees, or none")
    rows[28] = Setting(
        "server_timeout", SETTING_SECONDS, "10", 0.001, 3600,
        "How long to try to reach one of the servers")
    rows[29] = Setting(
        "group_address", SETTING_ADDRESSES, "none", 0, 1,
        "The HOST:PORT where a launched job's rank 0 listens; none leaves it to Skiff")
    rows[30] = Setting(
        "group_folder", SETTING_PATH, "~/.cache/skiff/groups", 0, 0,
        "The folder in which rank 0 leaves its address for the other ranks")
    rows[31] = Setting(
        "peer_memory", SETTING_SIZE, "1GiB", 1 << 20, 1e14,
        "How much one peer may have us keep of its window table, kernels, chains and layouts")
    rows[32] = Setting(
        "log_level", SETTING_LEVEL, "off", 0, 0,
        "What to log: off, error, warning, info or debug")
    rows[33] = Setting(
        "log_file", SETTING_PATH, "stderr", 0, 0,
        "The file that the log is added to, or stderr")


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
    if type == SETTING_BOOLEAN:
        return "boolean"
    if type == SETTING_INTEGER:
        return "integer"
    if type == SETTING_SECONDS:
        return "seconds"
    if type == SETTING_SIZE:
        return "size"
    if type == SETTING_TEXT:
        return "text"
    if type == SETTING_PATH:
        return "path"
    if type == SETTING_ADDRESSES:
        return "addresses"
    if type == SETTING_LEVEL:
        return "level"
    return "hosts" if type == SETTING_HOSTS else "transports"
