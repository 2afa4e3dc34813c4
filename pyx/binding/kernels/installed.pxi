# Compiled functions of this process that peers may run as kernels.

cdef dict installed_functions = {}  # keeps the code of each alive


def install(name, parameters, function, context=None):
    """Lets every peer run a compiled function of this process, as `Kernel.installed`.

    It runs on host windows, whatever `allow_kernels` says.

    Args:
        name: The name by which peers ask for it.
        parameters: Its parameter list in C.
        function: A `skiff_function` of skiff.h, as a ctypes, cffi or Numba pointer, or an address.
        context: A pointer in one of those forms, which each call gets as its first argument.

    Raises:
        ValueError: The name is taken, or the parameter list is bad.
    """
    cdef bytes name_text = to_engine(name, "a function's name")
    cdef bytes parameter_text = to_engine(parameters, "a function's parameters")
    cdef uintptr_t entry = _pointers.address_of(function, "function")
    cdef uintptr_t state = 0 if context is None else _pointers.address_of(context, "context")
    if entry == 0:
        raise ValueError("function is a null pointer")
    check(skiff_install(name_text, parameter_text, <skiff_function>entry, <void*>state))
    installed_functions[name] = function, context


def uninstall(name):
    """Removes a function that `install` added, and waits for its calls that are under way.

    Raises:
        ValueError: No function of that name is installed.
    """
    cdef bytes text = to_engine(name, "a function's name")
    cdef const char* wanted = text
    cdef int code
    _in_use = installed_functions.pop(name, None)
    with nogil:
        code = skiff_uninstall(wanted)
    if not found(code):
        names = ", ".join([repr(known) for known in installed_functions]) or "none"
        raise ValueError(f"no function named {name!r} is installed; there are {names}")


cdef int uninstall_all() except -1:
    """At exit, since a callback's code goes with the interpreter."""
    for name in list(installed_functions):
        uninstall(name)
