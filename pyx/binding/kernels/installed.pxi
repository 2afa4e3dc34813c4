# Compiled functions of this process that peers may run as kernels.

cdef dict installed_functions = {}  # keeps the code of each alive


def install(name, parameters, function, context=None):
    """Lets every peer run `function`, a C `skiff_function`, as `Kernel.installed(name, ...)`.

    It and its `context` are ctypes, cffi or Numba pointers, or addresses.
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
    """Withdraws a function, and waits for the calls of it that are under way."""
    cdef bytes text = to_engine(name, "a function's name")
    cdef const char* wanted = text
    cdef int code
    _kept = installed_functions.pop(name, None)
    with nogil:
        code = skiff_uninstall(wanted)
    if not found(code):
        names = ", ".join([repr(known) for known in installed_functions]) or "none"
        raise ValueError(f"no function named {name!r} is installed; there are {names}")


cdef int uninstall_all() except -1:
    """At exit, since a callback's code goes with the interpreter."""
    for name in list(installed_functions):
        uninstall(name)
    return 0
