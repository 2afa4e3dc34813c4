"""Finds NVRTC, and compiles CUDA C with it."""
from libc.errno cimport ENOEXEC, EOPNOTSUPP
from libc.stdio cimport snprintf
from libc.stdlib cimport free, getenv, malloc
from libc.string cimport strcmp, strlen, strrchr, strstr
from posix.dlfcn cimport RTLD_LOCAL, RTLD_NOW, dlerror, dlopen
from posix.unistd cimport R_OK, access

from pyx.base.errors cimport fail, fail_memory
from pyx.base.files cimport Bytes
from pyx.includes.api cimport skiff_settings, skiff_settings_get
from pyx.includes.linux cimport (
    PATH_MAX, RTLD_NOLOAD, Dl_info, dladdr, pthread_mutex_lock, pthread_mutex_t,
    pthread_mutex_unlock, realpath,
)
from pyx.includes.loaded cimport dl_iterate_phdr, dl_phdr_info
from pyx.memory.cuda.context cimport Gpu, cuda_major_version, cuda_start
from pyx.memory.driver cimport Library, library_bind
from pyx.memory.memory_ops cimport Device

cdef enum:
    OLDEST_MAJOR = 12
    MAX_ARCHITECTURES = 128
    LONG_PATH = PATH_MAX + 64

cdef struct Search:
    int major
    char path[PATH_MAX]

ctypedef void* (*Source)(int major) noexcept nogil

ctypedef int (*SizeGetter)(void* program, size_t* size) noexcept nogil
ctypedef int (*Getter)(void* program, char* data) noexcept nogil

cdef struct Nvrtc:
    int (*Version)(int* major, int* minor) noexcept nogil
    const char* (*GetErrorString)(int status) noexcept nogil
    int (*GetNumSupportedArchs)(int* count) noexcept nogil
    int (*GetSupportedArchs)(int* architectures) noexcept nogil
    int (*CreateProgram)(void** program, const char* source, const char* name, int header_count,
                         const char** headers, const char** header_names) noexcept nogil
    int (*CompileProgram)(void* program, int count, const char** options) noexcept nogil
    int (*DestroyProgram)(void** program) noexcept nogil
    SizeGetter GetProgramLogSize, GetCUBINSize, GetPTXSize
    Getter GetProgramLog, GetCUBIN, GetPTX

cdef pthread_mutex_t lock
cdef bint loaded
cdef Nvrtc nvrtc
cdef int major, minor
cdef char include_option[LONG_PATH]


cdef void* open_in(const char* root, const char* folder, int major, int flags) noexcept nogil:
    cdef char path[PATH_MAX]
    if root == NULL:
        return NULL
    snprintf(path, sizeof(path), "%s%slibnvrtc.so.%d", root, folder, major)
    return dlopen(path, RTLD_NOW | RTLD_LOCAL | flags)


cdef void* already_loaded(int major) noexcept nogil:
    return open_in("", "", major, RTLD_NOLOAD)


cdef bint lies_in(Search* search, const char* root, int length, const char* folder) noexcept nogil:
    snprintf(search.path, PATH_MAX, "%.*s%slibnvrtc.so.%d", length, root, folder, search.major)
    return access(search.path, R_OK) == 0


cdef int look_beside(dl_phdr_info* loaded, size_t size, void* context) noexcept nogil:
    cdef Search* search = <Search*>context
    cdef const char* file = loaded.dlpi_name
    cdef const char* end = strstr(file, "-packages/")
    cdef char versioned[32]
    end = end + strlen("-packages") if end != NULL else strstr(file, "/skiff/lib/libskiff.so")
    if end == NULL:
        return False
    snprintf(versioned, sizeof(versioned), "/nvidia/cu%d/lib/", search.major)
    return (lies_in(search, file, end - file, versioned)
            or lies_in(search, file, end - file, "/nvidia/cuda_nvrtc/lib/")
            or lies_in(search, file, end - file, "/../../"))  # conda's


cdef void* from_python_packages(int major) noexcept nogil:
    """Tries each site-packages that the process has a library from, Skiff's own among them."""
    cdef Search search
    search.major = major
    if not dl_iterate_phdr(look_beside, &search):
        return NULL
    return dlopen(search.path, RTLD_NOW | RTLD_LOCAL)


cdef void* from_system(int major) noexcept nogil:
    return (open_in("", "", major, 0) or open_in(getenv("CUDA_HOME"), "/lib64/", major, 0)
            or open_in(getenv("CUDA_PATH"), "/lib64/", major, 0)
            or open_in("/usr/local/cuda", "/lib64/", major, 0))


cdef void* newest_from(Source source, int major) noexcept nogil:
    cdef void* library = NULL
    while library == NULL and major >= OLDEST_MAJOR:
        library = source(major)
        major -= 1
    return library


cdef void* find_library(const skiff_settings* settings, int driver_major) noexcept nogil:
    """NULL, with the reason as the last error, if there is none. A driver runs only code from its
    own major version of CUDA, or an older one."""
    cdef const char* named = skiff_settings_get(settings, "nvrtc_library") if settings else NULL
    cdef void* library
    if named != NULL and strcmp(named, "auto") != 0:
        library = dlopen(named, RTLD_NOW | RTLD_LOCAL)
        if library == NULL:
            fail(EOPNOTSUPP, "the nvrtc_library setting names a library that does not load: %s",
                 dlerror())
        return library
    library = (newest_from(already_loaded, driver_major)
               or newest_from(from_python_packages, driver_major)
               or newest_from(from_system, driver_major))
    if library == NULL:
        fail(EOPNOTSUPP, "computing on a CUDA device needs NVRTC, and there is none for this "
             "driver (CUDA %d): pip install 'skiff-rma[cuda]', or set nvrtc_library", driver_major)
    return library


cdef void bind_all(Library* library) noexcept nogil:
    library_bind(library, &nvrtc.Version, "nvrtcVersion")
    library_bind(library, &nvrtc.GetErrorString, "nvrtcGetErrorString")
    library_bind(library, &nvrtc.GetNumSupportedArchs, "nvrtcGetNumSupportedArchs")
    library_bind(library, &nvrtc.GetSupportedArchs, "nvrtcGetSupportedArchs")
    library_bind(library, &nvrtc.CreateProgram, "nvrtcCreateProgram")
    library_bind(library, &nvrtc.CompileProgram, "nvrtcCompileProgram")
    library_bind(library, &nvrtc.DestroyProgram, "nvrtcDestroyProgram")
    library_bind(library, &nvrtc.GetProgramLogSize, "nvrtcGetProgramLogSize")
    library_bind(library, &nvrtc.GetProgramLog, "nvrtcGetProgramLog")
    library_bind(library, &nvrtc.GetCUBINSize, "nvrtcGetCUBINSize")
    library_bind(library, &nvrtc.GetCUBIN, "nvrtcGetCUBIN")
    library_bind(library, &nvrtc.GetPTXSize, "nvrtcGetPTXSize")
    library_bind(library, &nvrtc.GetPTX, "nvrtcGetPTX")


cdef bint use_headers(const char* root, const char* folder) noexcept nogil:
    cdef char path[LONG_PATH]
    snprintf(path, sizeof(path), "%s/%s/cuda_fp16.h", root, folder)
    if access(path, R_OK) != 0:
        return False
    snprintf(include_option, sizeof(include_option), "-I%s/%s", root, folder)
    return True


cdef bint find_builtins_and_headers() noexcept nogil:
    cdef Dl_info home
    cdef char folder[PATH_MAX]
    cdef char builtins[LONG_PATH]
    if not dladdr(<void*>nvrtc.Version, &home) or realpath(home.dli_fname, folder) == NULL:
        return False
    strrchr(folder, ord("/"))[0] = 0
    # NVRTC asks for this by name alone, which finds it only if it is on the path or loaded.
    snprintf(builtins, sizeof(builtins), "%s/libnvrtc-builtins.so.%d.%d", folder, major, minor)
    dlopen(builtins, RTLD_NOW | RTLD_LOCAL)
    return (use_headers(folder, "../include") or use_headers(folder, "../../cuda_runtime/include")
            or use_headers(folder, "../../include") or use_headers("/usr/local/cuda", "include"))


cdef int load(const skiff_settings* settings) noexcept nogil:
    cdef Library library = Library(find_library(settings, cuda_major_version()), NULL)
    if library.handle == NULL:
        return -EOPNOTSUPP
    bind_all(&library)
    if library.missing != NULL:
        return fail(EOPNOTSUPP, "the NVRTC library lacks %s; check the nvrtc_library setting, or "
                    "pip install 'skiff-rma[cuda]'", library.missing)
    nvrtc.Version(&major, &minor)
    find_builtins_and_headers()
    return 0


cdef int start(const skiff_settings* settings) noexcept nogil:
    """A failure is not remembered, so NVRTC may be installed while a daemon runs."""
    global loaded
    pthread_mutex_lock(&lock)
    cdef int result = 0 if loaded else load(settings)
    loaded = result == 0
    pthread_mutex_unlock(&lock)
    return result


cdef int nearest_known(int architecture) noexcept nogil:
    cdef int known[MAX_ARCHITECTURES]
    cdef int count = 0
    cdef int nearest = 0
    cdef int at
    if (nvrtc.GetNumSupportedArchs(&count) == 0 and count <= MAX_ARCHITECTURES
            and nvrtc.GetSupportedArchs(known) == 0):
        for at in range(count):
            if nearest < known[at] <= architecture:
                nearest = known[at]
    return nearest or architecture


cdef int fetch(void* program, SizeGetter get_size, Getter get, Bytes* out) noexcept nogil:
    cdef size_t length = 0
    cdef int status = get_size(program, &length)
    cdef char* data = <char*>malloc(length + 1)
    if data == NULL:
        return fail_memory()
    status = status or get(program, data)
    if status != 0:
        free(data)
        return fail(ENOEXEC, "NVRTC gave no result: %s", nvrtc.GetErrorString(status))
    data[length] = 0
    out[0] = Bytes(data, length)
    return 0


cdef int fail_with_log(void* program, int status) noexcept nogil:
    cdef Bytes log
    cdef int result = fetch(program, nvrtc.GetProgramLogSize, nvrtc.GetProgramLog, &log)
    if result == 0:
        result = fail(ENOEXEC, "%s",
                      <const char*>log.data if log.data[0] else nvrtc.GetErrorString(status))
        free(log.data)
    return result


cdef int build(void* program, int architecture, bint every_function_on_device,
               Bytes* binary) noexcept nogil:
    # For a device that is newer than NVRTC, the driver finishes the job from PTX.
    cdef int known = nearest_known(architecture)
    cdef char target[48]
    cdef const char* options[4]
    cdef int count = 2
    snprintf(target, sizeof(target), "--gpu-architecture=%s_%d",
             <const char*>"sm" if known == architecture else <const char*>"compute", known)
    options[0] = target
    options[1] = "--fmad=false"
    if every_function_on_device:
        options[count] = "--device-as-default-execution-space"
        count += 1
    if include_option[0]:
        options[count] = include_option
        count += 1
    cdef int status = nvrtc.CompileProgram(program, count, options)
    if status != 0:
        return fail_with_log(program, status)
    if known == architecture:
        return fetch(program, nvrtc.GetCUBINSize, nvrtc.GetCUBIN, binary)
    return fetch(program, nvrtc.GetPTXSize, nvrtc.GetPTX, binary)


cdef int compile_source(Device* device, const skiff_settings* settings, const char* source,
                        bint every_function_on_device, Bytes* binary) noexcept nogil:
    cdef void* program = NULL
    cdef int result = min(cuda_start(), 0) or start(settings)
    if result < 0:
        return result
    cdef int status = nvrtc.CreateProgram(&program, source, "kernel", 0, NULL, NULL)
    if status != 0:
        return fail(ENOEXEC, "NVRTC did not take the source: %s", nvrtc.GetErrorString(status))
    result = build(program, (<Gpu*>device).architecture, every_function_on_device, binary)
    nvrtc.DestroyProgram(&program)
    return result


cdef int describe_compiler(Device* device, const skiff_settings* settings, char* text,
                           size_t capacity) noexcept nogil:
    cdef int result = min(cuda_start(), 0) or start(settings)
    if result == 0:
        snprintf(text, capacity, "NVRTC %d.%d, sm_%d, CUDA %d, %s", major, minor,
                 (<Gpu*>device).architecture, cuda_major_version(), include_option)
    return result


cdef void cuda_add_compiler(MemoryOps* ops) noexcept nogil:
    ops.compile = compile_source
    ops.describe_compiler = describe_compiler
