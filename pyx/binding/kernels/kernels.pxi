# The user's own computation. Each peer compiles it at first use.

@cython.final
cdef class Kernel:
    """C code for one element, `i`, that runs wherever a peer's window lives.

    Pass it as the `op` of a write or a read, or call it on a peer's windows.
    """
    cdef skiff_kernel* handle
    cdef tuple definition
    cdef readonly tuple parameters
    cdef readonly bint filters
    cdef list labels  # how an error names each parameter
    cdef uint32_t types[SKIFF_MAX_PARAMETERS]
    cdef uint32_t flags[SKIFF_MAX_PARAMETERS]
    cdef object __weakref__

    def __init__(self, parameters, body, preamble=""):
        to_engine(parameters, "a kernel's parameters")
        self.define(SKIFF_PORTABLE, to_engine(body, "a kernel's body"), None, parameters, preamble)

    def __dealloc__(self):
        if self.handle != NULL:
            with nogil:
                skiff_kernel_free(self.handle)

    @staticmethod
    def cuda(source, name, parameters=None):
        """The `__global__` function `name` in whole CUDA C source."""
        return _kernel(SKIFF_CUDA_C, to_engine(source, "the source"), name, parameters, None)

    @staticmethod
    def opencl(source, name, parameters=None):
        """The `__kernel` function `name` in whole OpenCL C source."""
        return _kernel(SKIFF_OPENCL_C, to_engine(source, "the source"), name, parameters, None)

    @staticmethod
    def opencl_binary(binary, name, parameters):
        """The kernel `name` in a program that was built for the peer's OpenCL device."""
        if not PyObject_CheckBuffer(binary):
            raise TypeError(
                f"binary must be the program's bytes, not {type(binary).__name__}; read its file"
            )
        return _kernel(SKIFF_OPENCL_BINARY, bytes(memoryview(binary)), name, parameters, None)

    @staticmethod
    def installed(name, parameters):
        """The function that the peer has given to `skiff.install`."""
        return _kernel(SKIFF_INSTALLED, b"", name, parameters, None)

    @property
    def pointers(self):
        """The dtype and access ("r" or "rw") of each parameter that points to numbers, by name."""
        return {
            name: (type_name(self.types[at]), "r" if self.flags[at] & SKIFF_CONST else "rw")
            for at, name in enumerate(self.parameters)
            if self.flags[at] & SKIFF_POINTER and self.types[at] != SKIFF_BYTES
        }

    def __reduce__(self):
        return _kernel, self.definition

    def __repr__(self):
        name = "" if self.definition[2] is None else f" {self.definition[2]!r}"
        return f"<skiff.Kernel{name} ({', '.join(self.parameters)})>"

    def __call__(self, *args, count=None, group=None, shared_bytes=0, timeout=None):
        """Runs on a peer's windows, for `count` work-items: by default the first window's size."""
        cdef double seconds = ensure_all_connected(args, parse_timeout(timeout))
        cdef Call call = launch_call(self, None, args, count, group, shared_bytes)
        finish(start_launch(call, SKIFF_AWAITED), seconds, "a kernel")

    async def call_async(self, *args, count=None, group=None, shared_bytes=0, timeout=None):
        cdef double seconds = parse_timeout(timeout)
        if any_must_connect(args):
            seconds = await _ensure_all_connected(args, seconds)
        cdef Call call = launch_call(self, None, args, count, group, shared_bytes)
        await _finish(call.endpoint, start_launch(call, 0), seconds, "a kernel")

    def post(self, *args, count=None, group=None, shared_bytes=0):
        """Starts a call, and returns its `Request`."""
        ensure_all_connected(args, INFINITY)
        cdef Call call = launch_call(self, None, args, count, group, shared_bytes)
        return new_request(call.endpoint, start_launch(call, 0), None)

    cdef int define(self, uint32_t language, bytes code, object name, object parameters,
                    object preamble) except -1:
        cdef skiff_kernel_spec spec
        cdef int result
        if self.handle != NULL:
            raise TypeError("a Kernel cannot be changed; make another")
        memset(&spec, 0, sizeof(spec))
        spec.size, spec.language = sizeof(spec), language
        spec.code, spec.code_length = PyBytes_AS_STRING(code), PyBytes_GET_SIZE(code)
        if language != SKIFF_PORTABLE:
            name_text = to_engine(name, "a kernel's name")
            spec.name = name_text
        if parameters is not None:
            parameter_text = to_engine(parameters, "a kernel's parameters")
            spec.parameters = parameter_text
        if preamble is not None:
            preamble_text = to_engine(preamble, "a kernel's preamble")
            spec.preamble = preamble_text
        with nogil:
            result = skiff_kernel_new(&spec, &self.handle)
        check(result)
        self.definition = language, code, name, parameters, preamble
        self.filters = skiff_kernel_filters(self.handle)
        return self.learn_parameters()

    cdef int learn_parameters(self) except -1:
        cdef skiff_parameter_info info
        cdef size_t index = 0
        info.size = sizeof(info)
        names = []
        while found(skiff_kernel_parameter(self.handle, index, &info)):
            names.append(from_engine(info.name))
            self.types[index], self.flags[index] = info.type, info.flags
            index += 1
        self.parameters = tuple(names)
        self.labels = [f"the kernel's parameter {name!r}" for name in names]
        return 0


def _kernel(language, code, name, parameters, preamble):
    cdef Kernel kernel = Kernel.__new__(Kernel)
    kernel.define(language, code, name, parameters, preamble)
    return kernel
