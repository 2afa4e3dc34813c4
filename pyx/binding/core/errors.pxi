# Turns the engine's error codes into exceptions, and converts text to and from the engine.

from libc.errno cimport EMFILE, errno
from libc.string cimport strerror

from pyx.includes.limits cimport append_descriptor_remedy

cdef long exiting_thread = 0  # set once the interpreter has begun to exit


cdef str from_engine(const char* text):
    return text.decode("utf-8", "surrogateescape")


cdef bytes to_engine(object text, str what):
    if not isinstance(text, str):
        raise TypeError(f"{what} must be a str, not {type(text).__name__}")
    if "\0" in text:
        raise ValueError(f"{what} must not contain a NUL character: {text!r}")
    return text.encode("utf-8", "surrogateescape")


cdef str engine_message():
    return skiff_last_error().decode("utf-8", "backslashreplace")


def _ignore(*_arguments):
    pass


cdef object unless_exiting(object error):
    """Exit closes the handles that daemon threads use. This ends those without a traceback."""
    if exiting_thread in (0, PyThread_get_thread_ident()):
        return error
    asyncio = sys.modules.get("asyncio")
    try:
        if asyncio is not None:  # or the loop would log each task that ends so
            asyncio.get_running_loop().set_exception_handler(_ignore)
    except RuntimeError:
        pass
    return SystemExit(error)


cdef object engine_error(int code):
    """The exception for the call that has just failed on this thread."""
    return unless_exiting(_errors.exception_for(-code, engine_message()))


cdef object descriptor_error():
    """The exception for a system call that has just failed to make a descriptor."""
    cdef int code = errno
    cdef char text[256]
    strcpy(text, strerror(code))
    if code == EMFILE:
        append_descriptor_remedy(text, sizeof(text))
    return OSError(code, from_engine(text))


cdef inline int check(int code) except -1:
    if unlikely(code < 0):
        raise engine_error(code)
    return code


cdef object direct_construction_error(object handle):
    return TypeError(
        f"{type(handle).__name__} cannot be created directly; "
        "start from skiff.listen(), skiff.connect() or skiff.zeros()"
    )


@cython.internal
cdef class Handle:
    """The base of the classes whose instances only Skiff makes."""
    cdef object __weakref__

    def __init__(self, *args, **kwargs):
        raise direct_construction_error(self)
