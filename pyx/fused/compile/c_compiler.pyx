"""Compiles C into a shared library with the system's compiler, and loads it."""
from libc.errno cimport EINTR, EIO, ENOEXEC, errno
from libc.stdio cimport FILE, fclose, fgets, fopen, snprintf
from libc.stdlib cimport free, getenv
from libc.string cimport strchr, strcspn, strerror, strlen, strncmp
from posix.dlfcn cimport RTLD_LOCAL, RTLD_NOW, dlclose, dlerror, dlopen, dlsym
from posix.fcntl cimport AT_FDCWD, O_CREAT, O_RDONLY, O_WRONLY
from posix.signal cimport sigemptyset, sigfillset, sigset_t
from posix.stat cimport S_ISREG, chmod, stat, struct_stat
from posix.stdlib cimport mkdtemp
from posix.types cimport pid_t
from posix.unistd cimport X_OK, access, rmdir, unlink
from posix.wait cimport WIFSIGNALED, WTERMSIG, waitpid

from pyx.base.errors cimport fail, last_error
from pyx.base.files cimport dirent, file_read_whole, file_write_whole, scandirat
from pyx.includes.api cimport skiff_settings_get, skiff_version
from pyx.includes.atomic cimport atomic_add
from pyx.includes.linux cimport PATH_MAX
from pyx.includes.stdc cimport environ


cdef extern from "<spawn.h>" nogil:
    ctypedef struct posix_spawnattr_t:
        pass
    ctypedef struct Actions "posix_spawn_file_actions_t":
        pass
    enum:
        POSIX_SPAWN_SETSIGDEF, POSIX_SPAWN_SETSIGMASK
    int posix_spawn(pid_t* child, const char* path, const Actions* actions,
                    const posix_spawnattr_t* attributes, char** arguments, char** environment)
    int posix_spawnattr_init(posix_spawnattr_t* attributes)
    int posix_spawnattr_destroy(posix_spawnattr_t* attributes)
    int posix_spawnattr_setflags(posix_spawnattr_t* attributes, short flags)
    int posix_spawnattr_setsigdefault(posix_spawnattr_t* attributes, const sigset_t* signals)
    int posix_spawnattr_setsigmask(posix_spawnattr_t* attributes, const sigset_t* signals)
    int posix_spawn_file_actions_init(Actions* actions)
    int posix_spawn_file_actions_destroy(Actions* actions)
    int posix_spawn_file_actions_addopen(Actions* actions, int file, const char* path, int flags,
                                         int mode)
    int posix_spawn_file_actions_adddup2(Actions* actions, int file, int copy)

cdef enum:
    LOG_CAPACITY = 7500
    FILE_NAME_CAPACITY = PATH_MAX + 300

# A private folder, and the files that we name in it.
cdef struct BuildDir:
    char folder[PATH_MAX]
    char source[FILE_NAME_CAPACITY]
    char log[FILE_NAME_CAPACITY]
    char library[FILE_NAME_CAPACITY]

cdef long build_dirs


cdef bint is_program(const char* path, struct_stat* status) noexcept nogil:
    return stat(path, status) == 0 and S_ISREG(status.st_mode) and access(path, X_OK) == 0


cdef int find_compiler(const skiff_settings* settings, char* path,
                       struct_stat* status) noexcept nogil:
    cdef const char* name = skiff_settings_get(settings, "c_compiler")
    cdef const char* folders = getenv("PATH")
    cdef int length
    if folders == NULL:
        folders = "/usr/local/bin:/usr/bin:/bin"
    if strchr(name, c'/') != NULL:
        folders = ""
        if snprintf(path, PATH_MAX, "%s", name) < PATH_MAX and is_program(path, status):
            return 0
    while folders[0] != 0:
        length = strcspn(folders, ":")
        if (length > 0 and snprintf(path, PATH_MAX, "%.*s/%s", length, folders, name) < PATH_MAX
                and is_program(path, status)):
            return 0
        folders += length + (folders[length] != 0)
    return fail(ENOEXEC, "kernels on host memory need a C compiler, and there is no program '%s'; "
                "install gcc or clang, or set c_compiler", name)


cdef int c_describe_compiler(const skiff_settings* settings, char* text,
                             size_t capacity) noexcept nogil:
    """Includes the CPU's features, as the code is -march=native and machines may share a cache."""
    cdef struct_stat status
    cdef int result = find_compiler(settings, text, &status)
    if result < 0:
        return result
    cdef char* line = text + strlen(text)
    line += snprintf(line, 128, " %ld %ld %s ", <long>status.st_size, <long>status.st_mtime,
                     skiff_version())
    cdef FILE* processors = fopen("/proc/cpuinfo", "re")
    if processors != NULL:
        while fgets(line, text + capacity - line, processors) != NULL:
            if strncmp(line, "flags", 5) == 0 or strncmp(line, "Features", 8) == 0:
                break
        fclose(processors)
    return 0


cdef int cannot_use_files(const char* folder) noexcept nogil:
    return fail(EIO, "cannot make a kernel's temporary files in %s: %s; set TMPDIR to another "
                "folder", folder, strerror(errno))


cdef int open_build_dir(BuildDir* build) noexcept nogil:
    cdef const char* parent = getenv("TMPDIR")
    if parent == NULL or parent[0] != c'/':
        parent = "/tmp"
    snprintf(build.folder, sizeof(build.folder), "%s/skiff-XXXXXX", parent)
    if mkdtemp(build.folder) == NULL:
        return cannot_use_files(parent)
    snprintf(build.source, sizeof(build.source), "%s/kernel.c", build.folder)
    snprintf(build.log, sizeof(build.log), "%s/log", build.folder)
    # A unique name, since dlopen returns the old library for a name that it has loaded before.
    snprintf(build.library, sizeof(build.library), "%s/kernel%ld.so", build.folder,
             <long>atomic_add(&build_dirs, 1))
    return 0


cdef void close_build_dir(BuildDir* build) noexcept nogil:
    cdef char path[FILE_NAME_CAPACITY]
    cdef dirent** entries = NULL
    cdef int at
    for at in range(scandirat(AT_FDCWD, build.folder, &entries, NULL, NULL)):
        snprintf(path, sizeof(path), "%s/%s", build.folder, entries[at].d_name)
        unlink(path)
        free(entries[at])
    free(entries)
    rmdir(build.folder)


cdef int start_compiler(const char* compiler, BuildDir* build, pid_t* child) noexcept nogil:
    # With no peeling for alignment, the vectorised loops accept unaligned elements.
    cdef const char** arguments = [
        compiler, "-std=gnu11", "-O3", "-march=native", "-shared", "-fPIC", "-pipe",
        "-fvisibility=hidden", "-fgnu89-inline", "-fsigned-char", "-fwrapv", "-fno-strict-aliasing",
        "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math",
        "--param=vect-max-peeling-for-alignment=0", "--param=vect-max-version-for-alias-checks=32",
        "-Werror=implicit-function-declaration", "-Werror=int-conversion", "-Werror=return-type",
        "-Werror=incompatible-pointer-types", "-o", &build.library[0], &build.source[0], "-lm",
        NULL]
    cdef posix_spawnattr_t attributes
    cdef Actions actions
    cdef sigset_t signals
    posix_spawnattr_init(&attributes)
    sigfillset(&signals)
    posix_spawnattr_setsigdefault(&attributes, &signals)
    sigemptyset(&signals)
    posix_spawnattr_setsigmask(&attributes, &signals)
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK)
    posix_spawn_file_actions_init(&actions)
    cdef int code = (
        posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0)
        or posix_spawn_file_actions_addopen(&actions, 1, build.log, O_WRONLY | O_CREAT, 0o600)
        or posix_spawn_file_actions_adddup2(&actions, 1, 2)
        or posix_spawn(child, compiler, &actions, &attributes, <char**>arguments, environ))
    posix_spawn_file_actions_destroy(&actions)
    posix_spawnattr_destroy(&attributes)
    if code != 0:
        return fail(ENOEXEC, "cannot run the C compiler %s: %s; set c_compiler to another",
                    compiler, strerror(code))
    return 0


cdef int report_failure(const char* compiler, BuildDir* build, int status) noexcept nogil:
    cdef Bytes log = Bytes(NULL, 0)
    cdef size_t end = LOG_CAPACITY
    if WIFSIGNALED(status):
        return fail(ENOEXEC, "the C compiler %s was ended by signal %d", compiler, WTERMSIG(status))
    if file_read_whole(AT_FDCWD, build.log, &log) < 0 or log.length == 0:
        fail(ENOEXEC, "the C compiler %s made nothing, and gave no reason; check c_compiler",
             compiler)
    elif log.length <= end:
        fail(ENOEXEC, "the kernel did not compile:\n%s", log.data)
    else:
        while end > 0 and log.data[end] & 0xc0 == 0x80:  # not within a character
            end -= 1
        fail(ENOEXEC, "the kernel did not compile:\n%.*s\n[the rest is cut]", <int>end, log.data)
    free(log.data)
    return -ENOEXEC


cdef int compile_in(BuildDir* build, const char* compiler, const char* source,
                    Bytes* binary) noexcept nogil:
    cdef pid_t child
    cdef int status = 0
    if file_write_whole(AT_FDCWD, build.source, source, strlen(source)) < 0:
        return cannot_use_files(build.folder)
    cdef int result = start_compiler(compiler, build, &child)
    if result < 0:
        return result
    # If the program ignores SIGCHLD or reaps every child, waitpid still returns when the compiler
    # exits, but with no status. Success then shows only in that the library exists.
    while waitpid(child, &status, 0) < 0 and errno == EINTR:
        pass
    if status != 0 or file_read_whole(AT_FDCWD, build.library, binary) < 0:
        return report_failure(compiler, build, status)
    return 0


cdef int c_compile(const skiff_settings* settings, const char* source,
                   Bytes* binary) noexcept nogil:
    cdef char compiler[PATH_MAX]
    cdef struct_stat status
    cdef BuildDir build
    cdef int result = find_compiler(settings, compiler, &status) or open_build_dir(&build)
    if result == 0:
        result = compile_in(&build, compiler, source, binary)
        close_build_dir(&build)
    return result


cdef int load_in(BuildDir* build, const Bytes* binary, const char* name, void** library,
                 void** function) noexcept nogil:
    if file_write_whole(AT_FDCWD, build.library, binary.data, binary.length) < 0:
        return cannot_use_files(build.folder)
    cdef void* loaded = dlopen(build.library, RTLD_NOW | RTLD_LOCAL)
    function[0] = dlsym(loaded, name) if loaded != NULL else NULL
    if function[0] != NULL:
        library[0] = loaded
        return 0
    fail(ENOEXEC, "the compiled kernel does not load: %s", dlerror())
    if loaded != NULL:
        dlclose(loaded)
    elif chmod(build.library, 0o700) == 0 and access(build.library, X_OK) < 0:
        fail(ENOEXEC, "%s; set TMPDIR to a folder that is not mounted noexec", last_error())
    return -ENOEXEC


cdef int c_load(const Bytes* binary, const char* name, void** library,
                void** function) noexcept nogil:
    cdef BuildDir build
    cdef int result = open_build_dir(&build)
    if result == 0:
        result = load_in(&build, binary, name, library, function)
        close_build_dir(&build)
    return result
