# Users' kernels. Each peer compiles one at its first use.

@cython.final
cdef class Kernel:
    """Code that runs at the peer, on the device that holds its windows.

    Pass it as the `op` of a write or a read, whose destination and source are its first two
    parameters. Or call it, as `kernel(*args, count=None, group=None, shared_bytes=0,
    timeout=None)`, which returns when it has finished; `post` describes those arguments. Kernels
    can be pickled.

    The peer must be a daemon, or a listener with `allow_kernels=True`. It compiles the kernel at
    first use, and a failure there raises `CompileError`.

    Args:
        parameters: A parameter list in C, such as "float* dst, const float* src, float a".
        body: Portable C for one element, whose index is `i`.
        preamble: Functions and constants for the body.

    Raises:
        ValueError: The parameter list is bad.
    """
    cdef skiff_kernel* handle
    cdef tuple definition
    cdef readonly tuple parameters
    """The names of its parameters."""
    cdef readonly bint filters
    """Whether a read through it may give fewer elements than it selects."""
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
        """Returns a kernel made from whole CUDA C source.

        Args:
            source: The source code.
            name: The name of the `__global__` function in it.
            parameters: Its parameter list in C. By default that is read from the source.
        """
        return _kernel(SKIFF_CUDA_C, to_engine(source, "the source"), name, parameters, None)

    @staticmethod
    def opencl(source, name, parameters=None):
        """Returns a kernel made from whole OpenCL C source.

        Args:
            source: The source code.
            name: The name of the `__kernel` function in it.
            parameters: Its parameter list in C. By default that is read from the source.
        """
        return _kernel(SKIFF_OPENCL_C, to_engine(source, "the source"), name, parameters, None)

    @staticmethod
    def opencl_binary(binary, name, parameters):
        """Returns a kernel from a program that was built for the peer's OpenCL device.

        Args:
            binary: The program's bytes.
            name: The name of the kernel in it.
            parameters: Its parameter list in C.
        """
        if not PyObject_CheckBuffer(binary):
            raise TypeError(
                f"binary must be the program's bytes, not {type(binary).__name__}; read its file"
            )
        return _kernel(SKIFF_OPENCL_BINARY, bytes(memoryview(binary)), name, parameters, None)

    @staticmethod
    def installed(name, parameters):
        """Returns a kernel that runs a function which the peer has given to `install`.

        Args:
            name: The name under which it was installed.
            parameters: Its parameter list in C.
        """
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
        """Runs the kernel on a peer's windows, and returns when it has finished. See `post`."""
        cdef double seconds = ensure_all_connected(args, parse_timeout(timeout))
        cdef KernelCall call = launch_call(self, None, args, count, group, shared_bytes)
        finish(start_launch(call, SKIFF_AWAITED), seconds, "a kernel")

    async def call_async(self, *args, count=None, group=None, shared_bytes=0, timeout=None):
        """The awaitable form of calling the kernel."""
        cdef double seconds = parse_timeout(timeout)
        if any_must_connect(args):
            seconds = await _ensure_all_connected(args, seconds)
        cdef KernelCall call = launch_call(self, None, args, count, group, shared_bytes)
        await _finish(call.endpoint, start_launch(call, 0), seconds, "a kernel")

    def post(self, *args, count=None, group=None, shared_bytes=0):
        """Starts the kernel on a peer's windows, and returns its `Request`.

        Args:
            *args: For each pointer a `RemoteWindow` of its type, all from one endpoint. For each
                other parameter a number.
            count: The work-items in all, as an integer or a tuple of up to three. The default is
                the first window's size.
            group: The work-items in a group, in the same form, for a CUDA or OpenCL kernel.
            shared_bytes: The dynamic shared memory of a CUDA kernel.

        Raises:
            TypeError: The arguments do not match the parameters.
            PermissionError: A window's access forbids what its pointer needs.
        """
        ensure_all_connected(args, INFINITY)
        cdef KernelCall call = launch_call(self, None, args, count, group, shared_bytes)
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
        info.size = sizeof(info)
        names = []
        while found(skiff_kernel_parameter(self.handle, len(names), &info)):
            self.types[len(names)], self.flags[len(names)] = info.type, info.flags
            names.append(from_engine(info.name))
        self.parameters = tuple(names)
        self.labels = [f"the kernel's parameter {name!r}" for name in names]


def _kernel(language, code, name, parameters, preamble):
    cdef Kernel kernel = Kernel.__new__(Kernel)
    kernel.define(language, code, name, parameters, preamble)
    return kernel
