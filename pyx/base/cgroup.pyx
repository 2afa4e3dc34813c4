"""Reads the CPU quota and the memory limit that a container or a batch job runs under."""
from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport strtoll
from libc.string cimport strchr, strcmp, strlen, strrchr, strstr
from posix.fcntl cimport O_CLOEXEC, O_RDONLY, open
from posix.unistd cimport F_OK, access, close, read

from pyx.includes.atomic cimport atomic_get, atomic_set
from pyx.includes.linux cimport PATH_MAX, retried, strsep
from pyx.includes.threads cimport now


cdef extern from "<sys/sysinfo.h>" nogil:
    struct system_info "sysinfo":
        unsigned long totalram, totalswap
        unsigned mem_unit
    int sysinfo(system_info* info)

cdef enum:
    TEXT_CAPACITY = 8192

cdef struct Cgroup:
    char folder[PATH_MAX]
    size_t root_length
    bint is_v2

cdef int64_t millicores  # 0 without a quota
cdef int64_t read_at  # in whole seconds, counting from 1


cdef char* read_text(const char* folder, const char* name, char* text) noexcept nogil:
    """Empty if there is no such file."""
    cdef char path[PATH_MAX + 64]
    snprintf(path, sizeof(path), "%s/%s", folder, name)
    cdef int file = retried(open(path, O_RDONLY | O_CLOEXEC))
    cdef ssize_t length = retried(read(file, text, TEXT_CAPACITY - 1)) if file >= 0 else 0
    if file >= 0:
        close(file)
    text[max(length, 0)] = 0
    return text


cdef double number_after(const char* text, const char* label, double otherwise) noexcept nogil:
    """Returns `otherwise` for "max" and "-1", which mean no limit in cgroup v2 and v1."""
    cdef const char* found = strstr(text, label)
    if found == NULL or not c'0' <= found[strlen(label)] <= c'9':
        return otherwise
    return strtoll(found + strlen(label), NULL, 10)


cdef double number_in(const Cgroup* group, const char* name, double otherwise) noexcept nogil:
    cdef char text[TEXT_CAPACITY]
    return number_after(read_text(group.folder, name, text), "", otherwise)


cdef bint is_listed(char* list, const char* name) noexcept nogil:
    while list != NULL:
        if strcmp(strsep(&list, ","), name) == 0:
            return True
    return False


cdef const char* own_path(char* lines, const char* controller, bint* is_v2) noexcept nogil:
    """Parses lines of ID:CONTROLLERS:PATH. A controller that v1 does not list belongs to v2."""
    cdef const char* unified = NULL
    cdef char* line
    cdef char* controllers
    while lines != NULL:
        line = strsep(&lines, "\n")
        strsep(&line, ":")
        controllers = strsep(&line, ":")
        if line != NULL and controllers[0] == 0:
            unified = line
        elif line != NULL and is_listed(controllers, controller):
            is_v2[0] = False
            return line
    is_v2[0] = True
    return unified


cdef bint find_own(Cgroup* group, const char* controller) noexcept nogil:
    cdef char text[TEXT_CAPACITY]
    cdef const char* path = own_path(read_text("/proc/self", "cgroup", text), controller,
                                     &group.is_v2)
    if path == NULL or strstr(path, "/../") != NULL:  # outside what is mounted here
        return False
    group.root_length = snprintf(group.folder, PATH_MAX, "/sys/fs/cgroup/%s",
                                 <const char*>"" if group.is_v2 else controller)
    # A container may have only its own part mounted, while the path still starts at the host's.
    while path != NULL and path[0] and path[1]:
        snprintf(&group.folder[group.root_length], PATH_MAX - group.root_length, "%s", path)
        if access(group.folder, F_OK) == 0:
            return True
        path = strchr(path + 1, c'/')
    group.folder[group.root_length] = 0
    return True


cdef bint go_to_parent(Cgroup* group) noexcept nogil:
    cdef char* slash = strrchr(&group.folder[group.root_length], c'/')
    if slash != NULL:
        slash[0] = 0
    return slash != NULL


cdef double cores_of(const Cgroup* group) noexcept nogil:
    cdef char text[TEXT_CAPACITY]
    if group.is_v2:
        read_text(group.folder, "cpu.max", text)
        return number_after(text, "", INFINITY) / number_after(text, " ", 1e5)
    return (number_in(group, "cpu.cfs_quota_us", INFINITY)
            / number_in(group, "cpu.cfs_period_us", 1e5))


cdef double memory_of(const Cgroup* group) noexcept nogil:
    cdef char text[TEXT_CAPACITY]
    cdef double limit = number_in(group, "memory.max" if group.is_v2 else "memory.limit_in_bytes",
                                  INFINITY)
    if not group.is_v2 and group.folder[group.root_length] == 0:  # for unmounted ancestors
        limit = min(limit, number_after(read_text(group.folder, "memory.stat", text),
                                        "hierarchical_memory_limit ", INFINITY))
    return limit if limit < host_memory_size(True) else INFINITY


cdef double tightest(const char* controller,
                     double (*limit_of)(const Cgroup*) noexcept nogil) noexcept nogil:
    cdef Cgroup group
    cdef double limit = INFINITY
    cdef bint found = find_own(&group, controller)
    while found:
        limit = min(limit, limit_of(&group))
        found = go_to_parent(&group)
    return limit


cdef double cgroup_cores() noexcept nogil:
    cdef int64_t second = <int64_t>now() + 1
    cdef double cores
    if atomic_get(&read_at) != second:
        cores = tightest("cpu", cores_of)
        atomic_set(&millicores, <int64_t>(1000 * cores) if cores < 1e9 else 0)
        atomic_set(&read_at, second)
    return atomic_get(&millicores) / 1000.0 or INFINITY


cdef double cgroup_memory() noexcept nogil:
    return tightest("memory", memory_of)


cdef double file_cache_of(const Cgroup* group) noexcept nogil:
    """The page cache that the kernel reclaims before it kills a process. It excludes shared
    memory."""
    cdef char text[TEXT_CAPACITY]
    read_text(group.folder, "memory.stat", text)
    if group.is_v2:
        return number_after(text, "\nactive_file ", 0) + number_after(text, "inactive_file ", 0)
    return (number_after(text, "total_active_file ", 0)
            + number_after(text, "total_inactive_file ", 0))


cdef bint cgroup_has_space(double length, double spare, double min_used, double* limit,
                           double* used) noexcept nogil:
    cdef Cgroup group
    cdef bint found = find_own(&group, "memory")
    while found:
        limit[0] = memory_of(&group)
        if limit[0] < INFINITY:
            used[0] = number_in(&group, "memory.current" if group.is_v2
                                else "memory.usage_in_bytes", 0)
            if used[0] + length + spare > limit[0]:  # the statistics are slow to read
                used[0] -= file_cache_of(&group)
            used[0] = max(used[0], min_used)
            if used[0] + length + spare > limit[0]:
                return False
        found = go_to_parent(&group)
    return True


cdef uint64_t host_memory_size(bint with_swap) noexcept nogil:
    cdef system_info machine
    if sysinfo(&machine) != 0:
        return 0
    return (<uint64_t>machine.totalram + with_swap * machine.totalswap) * machine.mem_unit
