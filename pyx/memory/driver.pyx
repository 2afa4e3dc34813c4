"""Starts a vendor's driver on first use, and leaves the program's signal handlers as they were."""
from libc.errno cimport EBADF, ENODEV
from libc.signal cimport SIGBUS, SIGFPE, SIGILL, SIGSEGV
from libc.stdio cimport snprintf
from libc.stdlib cimport getenv
from libc.string cimport strstr
from posix.dlfcn cimport dlsym
from posix.signal cimport sigaction, sigdelset, sigfillset

from pyx.base.errors cimport fail, last_error
from pyx.base.fork cimport current_generation, fork_guard
from pyx.includes.atomic cimport atomic_get, atomic_replace, atomic_set
from pyx.includes.linux cimport (
    SIG_BLOCK, SIG_SETMASK, Dl_info, dladdr, pthread_mutex_lock, pthread_mutex_unlock,
    pthread_sigmask,
)


cdef void library_bind(Library* library, void* function, const char* name) noexcept nogil:
    cdef void* found = dlsym(library.handle, name)
    (<void**>function)[0] = found
    if found == NULL:
        library.missing = name


cdef void discover_once(Driver* driver, int (*discover)() noexcept nogil) noexcept nogil:
    cdef SignalState signals
    pthread_mutex_lock(&driver.lock)
    if not driver.started:
        signal_state_save(&signals)
        driver.device_count = discover()
        signal_state_restore(&signals)
        if driver.device_count < 0:
            snprintf(driver.error_text, sizeof(driver.error_text), "%s", last_error())
        atomic_set(&driver.started, True)
    pthread_mutex_unlock(&driver.lock)


cdef int driver_start(Driver* driver, const char* name,
                      int (*discover)() noexcept nogil) noexcept nogil:
    cdef unsigned us = current_generation() + 1
    if not atomic_get(&driver.started):
        fork_guard()
        atomic_replace(&driver.owner, 0, us)
        if atomic_get(&driver.owner) == us:
            discover_once(driver, discover)
    if driver.device_count < 0:
        return fail(ENODEV, "%s", driver.error_text)
    if driver.owner != us:
        return fail(EBADF, "%s does not work in a child forked after its first use; start the "
                    "process afresh, as multiprocessing's \"spawn\" method does", name)
    return driver.device_count


cdef void signal_state_save(SignalState* signals) noexcept nogil:
    cdef sigset_t blocked
    cdef int number
    sigfillset(&blocked)
    for number in range(1, STANDARD_SIGNALS):
        if number in (SIGBUS, SIGFPE, SIGILL, SIGSEGV):  # blocked, a fault would skip its handler
            sigdelset(&blocked, number)
        sigaction(number, NULL, &signals.actions[number])
    pthread_sigmask(SIG_BLOCK, &blocked, &signals.mask)


cdef bint is_drivers_handler(int number, void* handler) noexcept nogil:
    """Whether LLVM or PoCL installed it. Any other new handler may be the program's."""
    cdef Dl_info home
    if number == SIGFPE and getenv("POCL_SIGFPE_HANDLER") != NULL:
        return False
    return dladdr(handler, &home) and (strstr(home.dli_fname, "libLLVM") != NULL
                                       or strstr(home.dli_fname, "libpocl") != NULL)


cdef void signal_state_restore(const SignalState* signals) noexcept nogil:
    cdef sigaction_t action
    cdef int number
    for number in range(1, STANDARD_SIGNALS):
        if (sigaction(number, NULL, &action) == 0
                and action.sa_handler != signals.actions[number].sa_handler
                and is_drivers_handler(number, <void*>action.sa_handler)):
            sigaction(number, &signals.actions[number], NULL)
    pthread_sigmask(SIG_SETMASK, &signals.mask, NULL)
