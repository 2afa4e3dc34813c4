"""Keeps the process's own functions that peers may run, and calls them."""
from libc.errno cimport EEXIST, EINVAL, EIO, ENOENT
from libc.math cimport INFINITY
from libc.stdlib cimport calloc, free
from libc.string cimport memset, strcmp, strerror

from pyx.base.errors cimport fail, fail_memory
from pyx.fused.kernels.kernel cimport Parameter, kernel_drop
from pyx.includes.api cimport (
    SKIFF_CONST, SKIFF_INSTALLED, SKIFF_POINTER, skiff_function, skiff_kernel, skiff_kernel_new,
    skiff_kernel_spec,
)
from pyx.includes.linux cimport (
    pthread_atfork, pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock,
)
from pyx.includes.startup cimport at_load
from pyx.includes.threads cimport futex_wait, futex_wake

cdef struct Installed:
    Installed* next
    Kernel* kernel  # its name and parameters
    skiff_function function
    void* context
    int calls
    bint uninstalling

cdef pthread_mutex_t lock
cdef Installed* functions


cdef void before_fork() noexcept nogil:
    pthread_mutex_lock(&lock)


cdef void unlock() noexcept nogil:
    pthread_mutex_unlock(&lock)


cdef void after_fork_in_child() noexcept nogil:
    cdef Installed* installed = functions
    while installed != NULL:
        installed.calls = 0
        installed = installed.next
    unlock()


cdef at_load guard_against_fork() noexcept nogil:
    pthread_atfork(before_fork, unlock, after_fork_in_child)


cdef Installed** lock_and_find(const char* name) noexcept nogil:
    cdef Installed** link = &functions
    pthread_mutex_lock(&lock)
    while link[0] != NULL and strcmp(link[0].kernel.name, name) != 0:
        link = &link[0].next
    return link


cdef public int skiff_install(const char* name, const char* parameters, skiff_function function,
                              void* context) noexcept nogil:
    cdef skiff_kernel_spec spec
    cdef skiff_kernel* kernel
    if function == NULL:
        return fail(EINVAL, "the function to install is NULL")
    memset(&spec, 0, sizeof(spec))
    spec.size, spec.language = sizeof(spec), SKIFF_INSTALLED
    spec.name, spec.parameters = name, parameters
    cdef int result = skiff_kernel_new(&spec, &kernel)
    if result < 0:
        return result
    cdef Installed** link = lock_and_find((<Kernel*>kernel).name)
    if link[0] != NULL:
        result = fail(EEXIST, "a function named '%s' is installed already; uninstall it first",
                      name)
    else:
        link[0] = <Installed*>calloc(1, sizeof(Installed))
        if link[0] == NULL:
            result = fail_memory()
        else:
            link[0].kernel, link[0].function, link[0].context = <Kernel*>kernel, function, context
    unlock()
    if result < 0:
        kernel_drop(<Kernel*>kernel)
    return result


cdef int not_installed(const char* name) noexcept nogil:
    return fail(ENOENT, "no function named '%s' is installed; the process that owns the window "
                "must install it first", name)


cdef public int skiff_uninstall(const char* name) noexcept nogil:
    if name == NULL:
        return fail(EINVAL, "the name to uninstall is NULL")
    cdef Installed** link = lock_and_find(name)
    cdef Installed* installed = link[0]
    cdef int calls
    if installed == NULL:
        unlock()
        return not_installed(name)
    link[0] = installed.next
    installed.uninstalling = True
    while installed.calls > 0:
        calls = installed.calls
        unlock()
        futex_wait(&installed.calls, calls, INFINITY)
        pthread_mutex_lock(&lock)
    unlock()
    kernel_drop(installed.kernel)
    free(installed)
    return 0


cdef int check(const Installed* installed, const Kernel* kernel) noexcept nogil:
    """A const pointer needs no write access, so the peer may declare one only where we do."""
    cdef const Parameter* ours
    cdef const Parameter* theirs
    cdef unsigned at
    if installed == NULL:
        return not_installed(kernel.name)
    if installed.kernel.parameter_count != kernel.parameter_count:
        return fail(EINVAL, "'%s' was installed with %u parameters, not %u", kernel.name,
                    installed.kernel.parameter_count, kernel.parameter_count)
    for at in range(kernel.parameter_count):
        ours = &installed.kernel.parameters[at]
        theirs = &kernel.parameters[at]
        if (ours.type != theirs.type or (ours.flags ^ theirs.flags) & SKIFF_POINTER
                or theirs.flags & ~ours.flags & SKIFF_CONST):
            return fail(EINVAL, "'%s' was installed with another type for its parameter '%s'; "
                        "declare the same parameters", kernel.name, ours.name)
    return 0


cdef int installed_check(const Kernel* kernel) noexcept nogil:
    cdef int result = check(lock_and_find(kernel.name)[0], kernel)
    unlock()
    return result


cdef int64_t installed_call(const Kernel* kernel, void** arguments, uint64_t first,
                            uint64_t count) noexcept nogil:
    cdef Installed* installed = lock_and_find(kernel.name)[0]
    cdef int64_t result = check(installed, kernel)
    if result == 0:
        installed.calls += 1
    unlock()
    if result < 0:
        return result
    result = installed.function(installed.context, arguments, first, count)
    pthread_mutex_lock(&lock)
    installed.calls -= 1
    if installed.uninstalling:
        futex_wake(&installed.calls)
    unlock()
    # Always EIO: the other codes promise things about the window or the endpoint.
    if result < 0:
        return fail(EIO, "the installed function '%s' failed: %s", kernel.name,
                    strerror(<int>-result))
    if <uint64_t>result > count:
        return fail(EIO, "the installed function '%s' returned %ld for %lu elements", kernel.name,
                    result, count)
    return result
