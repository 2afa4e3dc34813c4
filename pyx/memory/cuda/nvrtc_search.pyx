"""Looks for NVRTC. A driver runs only code from its own major version of CUDA, or an older one."""
from libc.errno cimport EOPNOTSUPP
from libc.stdio cimport snprintf
from libc.stdlib cimport getenv
from libc.string cimport strcmp, strlen, strstr
from posix.dlfcn cimport RTLD_LOCAL, RTLD_NOW, dlerror, dlopen
from posix.unistd cimport R_OK, access

from pyx.base.errors cimport fail
from pyx.includes.api cimport skiff_settings_get
from pyx.includes.linux cimport PATH_MAX
from pyx.includes.loaded cimport dl_iterate_phdr, dl_phdr_info


cdef extern from "<dlfcn.h>" nogil:
    enum:
        RTLD_NOLOAD

cdef enum:
    OLDEST_MAJOR = 12

cdef struct Search:
    int major
    char path[PATH_MAX]

ctypedef void* (*Source)(int major) noexcept nogil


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


cdef void* nvrtc_find(const skiff_settings* settings, int driver_major) noexcept nogil:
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
