"""Reads a process's rank and job from the environment of mpirun, srun or torchrun."""
from libc.errno cimport EINVAL
from libc.stdio cimport snprintf
from libc.stdlib cimport getenv, strtol, strtoul
from libc.string cimport memcpy, memset, strchr, strcmp, strcpy, strcspn, strlen, strspn
from posix.fcntl cimport O_CLOEXEC, O_RDONLY, open
from posix.unistd cimport W_OK, access, close, read

from pyx.base.errors cimport fail
from pyx.base.files cimport folders_make_above
from pyx.fused.compile.disk_cache cimport Digest, digest_add
from pyx.includes.api cimport skiff_settings_get
from pyx.includes.linux cimport SOL_SOCKET, SO_PEERCRED, gethostname, getsockopt, socklen_t, ucred


cdef enum:
    # Below the ports that Linux hands out, and torchrun's own.
    FIRST_PORT = 20000
    PORT_COUNT = 9000

# One of the numbers in a bracket of Slurm's node list.
cdef struct Pick:
    unsigned long count, number
    int width

cdef struct Job:
    long rank, size
    bint has_numbers, on_one_host
    char this_host[MAX_HOST]
    char first_host[MAX_HOST]  # empty if the launcher does not say
    const char* nodes
    Digest name


cdef Pick pick_from(const char* bracket, unsigned long index) noexcept nogil:
    """How many numbers "[07,09-11]" has, and the one at that index."""
    cdef Pick pick = Pick(0, 0, 0)
    cdef char* at = <char*>bracket
    cdef unsigned long low, high
    cdef int width
    while at == bracket or at[0] == c',':
        width = strspn(at + 1, "0123456789")
        if not 0 < width < 10:
            break
        low = high = strtoul(at + 1, &at, 10)
        if at[0] == c'-':
            high = min(max(strtoul(at + 1, &at, 10), low), 999999999UL)
        if pick.count <= index <= pick.count + high - low:
            pick.number, pick.width = low + index - pick.count, width
        pick.count += high - low + 1
    return pick


cdef bint nodelist_nth(const char* nodes, unsigned long index, char* host,
                       size_t capacity) noexcept nogil:
    cdef unsigned long count, choices
    cdef size_t length
    while nodes[0]:
        count, length = 1, 0
        while nodes[0] not in (0, c','):
            if nodes[0] == c'[':
                choices = pick_from(nodes, 0).count
                if not 0 < choices * count <= 0xffffffffUL or strchr(nodes, c']') == NULL:
                    return False
                pick = pick_from(nodes, index // count % choices)
                length += snprintf(host + length, capacity - length, "%0*lu", pick.width,
                                   pick.number)
                count, nodes = count * choices, strchr(nodes, c']') + 1
            else:
                length += snprintf(host + length, capacity - length, "%.*s",
                                   <int>strcspn(nodes, ",["), nodes)
                nodes += strcspn(nodes, ",[")
            if length >= capacity:
                return False
        if index < count:
            return length > 0
        index -= count
        nodes += nodes[0] == c','
    return False


cdef const char* variable(const char* name) noexcept nogil:
    return getenv(name) or <char*>""


cdef long number(const char* name) noexcept nogil:
    """-1 if it is not one."""
    cdef char* end = NULL
    cdef long value = strtol(variable(name), &end, 10)
    return value if variable(name)[0] and not end[0] else -1


cdef int add_to_name(Job* job, const char* text) noexcept nogil:
    return digest_add(&job.name, text, strlen(text))


cdef int read_numbers(Job* job, const char* rank, const char* size) noexcept nogil:
    job.rank, job.size = number(rank), number(size)
    if not 0 <= job.rank < job.size <= 0x7fffffff:
        return fail(EINVAL, "the launcher's %s='%s' and %s='%s' are no rank and size", rank,
                    variable(rank), size, variable(size))
    job.has_numbers = True
    return 0


cdef int read_open_mpi(Job* job) noexcept nogil:
    job.on_one_host = number("OMPI_COMM_WORLD_LOCAL_SIZE") == number("OMPI_COMM_WORLD_SIZE")
    return (read_numbers(job, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")
            or add_to_name(job, variable("PMIX_NAMESPACE"))
            or add_to_name(job, variable("OMPI_MCA_ess_base_jobid")))


cdef int read_hydra(Job* job) noexcept nogil:
    """Only its proxy knows the job, and it ends them all if one that has asked over PMI exits."""
    cdef ucred proxy
    cdef socklen_t size = sizeof(proxy)
    cdef char path[32]
    cdef char command[PATH_MAX]
    job.on_one_host = number("MPI_LOCALNRANKS") == number("PMI_SIZE")
    if getsockopt(number("PMI_FD"), SOL_SOCKET, SO_PEERCRED, &proxy, &size) < 0:
        return fail(EINVAL, "mpirun's PMI_FD='%s' is not open here; set group_address",
                    variable("PMI_FD"))
    if job.on_one_host:
        return digest_add(&job.name, &proxy.pid, sizeof(proxy.pid))
    snprintf(path, sizeof(path), "/proc/%d/cmdline", proxy.pid)
    cdef int file = open(path, O_RDONLY | O_CLOEXEC)
    cdef ssize_t at = 0, length = read(file, command, sizeof(command) - 1)
    close(file)
    command[length if length > 0 else 0] = 0
    while at < length and strcmp(command + at, "--control-port") != 0:
        at += strlen(command + at) + 1
    at += strlen("--control-port") + 1
    if at >= length:
        return fail(EINVAL, "this mpirun does not say which job this is; set group_address")
    return add_to_name(job, command + at)


cdef int read_slurm(Job* job) noexcept nogil:
    job.on_one_host = number("SLURM_STEP_NUM_NODES") == 1
    job.nodes = variable("SLURM_STEP_NODELIST")
    if not nodelist_nth(job.nodes, 0, job.first_host, MAX_HOST):
        job.first_host[0] = 0
    if getenv("SLURMD_NODENAME"):
        snprintf(job.this_host, MAX_HOST, "%s", variable("SLURMD_NODENAME"))
    return (read_numbers(job, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS")
            or add_to_name(job, variable("SLURM_CLUSTER_NAME"))
            or add_to_name(job, variable("SLURM_JOB_ID"))
            or add_to_name(job, variable("SLURM_STEP_ID")))


cdef int read_mpirun_or_srun(Job* job) noexcept nogil:
    if getenv("OMPI_COMM_WORLD_RANK"):
        return read_open_mpi(job)
    if getenv("PMI_RANK") and getenv("MPI_LOCALNRANKS"):
        return read_numbers(job, "PMI_RANK", "PMI_SIZE") or read_hydra(job)
    if getenv("SLURM_STEP_NUM_TASKS"):
        return read_slurm(job)
    return fail(EINVAL, "this process was not started by mpirun, srun or torchrun; use one of "
                "them, or give a rank, a size and an address")


cdef int read_torchrun(Job* job) noexcept nogil:
    cdef Job outer
    memset(&outer, 0, sizeof(outer))
    # Programs often copy these variables from another launcher's, which knows the job.
    if (not getenv("TORCHELASTIC_RUN_ID") and read_mpirun_or_srun(&outer) == 0
            and outer.size == number("WORLD_SIZE")):
        job.name = outer.name
    job.on_one_host = number("LOCAL_WORLD_SIZE") == number("WORLD_SIZE")
    snprintf(job.first_host, MAX_HOST, "%s", variable("MASTER_ADDR"))
    # Each host counts its own restarts.
    return (read_numbers(job, "RANK", "WORLD_SIZE") or add_to_name(job, variable("MASTER_PORT"))
            or add_to_name(job, variable("TORCHELASTIC_RUN_ID"))
            or (job.on_one_host and add_to_name(job, variable("TORCHELASTIC_RESTART_COUNT"))))


cdef int read_job(Job* job) noexcept nogil:
    """The innermost launcher first: torchrun and mpirun are often started by Slurm."""
    memset(job, 0, sizeof(Job))
    gethostname(job.this_host, MAX_HOST - 1)
    cdef bint is_torchrun = getenv("RANK") and getenv("WORLD_SIZE") and getenv("MASTER_ADDR")
    # A job on one host has that host in its name, since machines may share a folder.
    return ((read_torchrun(job) if is_torchrun else read_mpirun_or_srun(job))
            or (job.on_one_host and add_to_name(job, job.this_host)))


cdef uint64_t hash_of(const Job* job) noexcept nogil:
    cdef uint64_t name = 0
    memcpy(&name, job.name.bytes, sizeof(name))
    return name


cdef uint64_t launcher_job(uint32_t rank, uint32_t size) noexcept nogil:
    cdef Job job
    return hash_of(&job) if read_job(&job) == 0 and job.rank == rank and job.size == size else 0


cdef int info_from_launcher(const skiff_settings* settings, const char* address,
                            BootstrapInfo* info) noexcept nogil:
    cdef Job job
    if address == NULL and strcmp(skiff_settings_get(settings, "group_address"), "none") != 0:
        address = skiff_settings_get(settings, "group_address")
    cdef int result = read_job(&job)
    info.rank, info.size = job.rank, job.size
    info.job = hash_of(&job) if result == 0 else 0
    if address != NULL:  # with which a job needs no name, and no store
        snprintf(info.address, ADDRESS_TEXT, "%s", address)
        memset(&info.store, 0, sizeof(info.store))
        return 0 if job.has_numbers else result
    if result < 0:
        return result
    strcpy(info.this_host, job.this_host)
    strcpy(info.address, <char*>"127.0.0.1:0" if job.on_one_host else <char*>"*:0")
    if not job.on_one_host:
        strcpy(info.first_host, job.first_host)
        info.nodes = job.nodes
    # torchrun's names for a job can recur on other machines, which may share the folder.
    if not info.first_host[0] or info.nodes != NULL:
        snprintf(info.file, PATH_MAX, "%s/%016lx", skiff_settings_get(settings, "group_folder"),
                 info.job)
    # There the file is quicker than torchrun's store, and needs no host's name to resolve.
    if (job.on_one_host and folders_make_above(info.file) == 0
            and access(skiff_settings_get(settings, "group_folder"), W_OK) == 0):
        memset(&info.store, 0, sizeof(info.store))
    return 0


cdef int derived_port(const BootstrapInfo* info, int index) noexcept nogil:
    return FIRST_PORT + (info.job + index * (PORT_COUNT // DERIVED_PORTS)) % PORT_COUNT
