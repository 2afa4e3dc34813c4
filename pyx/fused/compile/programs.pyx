"""Compiles each program once, and caches the most recent of those that are no longer in use."""
from libc.stdio cimport fclose, ferror, fprintf
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcmp, memset, strlen
from posix.dlfcn cimport dlclose
from posix.stdio cimport open_memstream

from pyx.base.errors cimport fail, fail_memory, last_error
from pyx.base.exhaustion cimport shortage
from pyx.base.files cimport Bytes
from pyx.base.fork cimport fork_zero_in_child
from pyx.fused.compile.c_compiler cimport c_compile, c_describe_compiler, c_load
from pyx.fused.compile.device_src cimport dialect_text, halves_text
from pyx.fused.compile.disk_cache cimport digest_add, disk_cache_read, disk_cache_write
from pyx.fused.kernels.arguments cimport group_size
from pyx.includes.api cimport skiff_settings_get
from pyx.includes.atomic cimport atomic_get_pointer, atomic_set_pointer
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock
from pyx.includes.startup cimport at_load


cdef enum:
    MAX_IDLE = 64
    IDENTITY_CAPACITY = 8192

cdef pthread_mutex_t lock
cdef Program* programs  # the last to be dropped comes first


cdef at_load reset_in_children() noexcept nogil:
    # Some may be half built, by threads that are gone. Kernels keep those that they have.
    fork_zero_in_child(&lock, sizeof(lock))
    fork_zero_in_child(&programs, sizeof(programs))


cdef Program* hold(Device* device, const Digest* key) noexcept nogil:
    global programs
    pthread_mutex_lock(&lock)
    cdef Program* program = programs
    while program != NULL and (program.device != device
                               or memcmp(&program.key, key, sizeof(Digest)) != 0):
        program = program.next
    if program == NULL:
        program = <Program*>calloc(1, sizeof(Program))
        if program != NULL:
            program.device, program.key = device, key[0]
            program.next, programs = programs, program
    if program != NULL:
        program.references += 1
    pthread_mutex_unlock(&lock)
    return program


cdef Program* retire(Program* newest) noexcept nogil:
    """Moves a program that has become idle to the front, and returns the one to evict, if any."""
    global programs
    cdef Program** link = &programs
    cdef Program* evicted = NULL
    cdef int idle = 0
    while link[0] != NULL:
        if link[0] == newest:
            link[0] = newest.next
            continue
        idle += link[0].references == 0
        if idle == MAX_IDLE and evicted == NULL and newest.function != NULL:
            evicted = link[0]
            link[0] = evicted.next
        else:
            link = &link[0].next
    if newest.function == NULL:
        return newest
    newest.next, programs = programs, newest
    return evicted


cdef void drop(Program* program) noexcept nogil:
    pthread_mutex_lock(&lock)
    program.references -= 1
    cdef Program* evicted = retire(program) if program.references == 0 else NULL
    pthread_mutex_unlock(&lock)
    if evicted == NULL:
        return
    if evicted.library != NULL:
        dlclose(evicted.library)
    elif evicted.function != NULL:
        evicted.device.ops.unload(evicted.device, evicted.function)
    free(evicted)


cdef int load(Program* program, const Bytes* binary, const char* name) noexcept nogil:
    cdef void* function = NULL
    cdef int result
    if program.device == NULL:
        result = c_load(binary, name, &program.library, &function)
    else:
        result = program.device.ops.load(program.device, binary, name, &function)
    if result >= 0:
        program.function = function
    return min(result, 0)


cdef int build(Program* program, const DeviceQueue* queue, const ProgramSpec* spec) noexcept nogil:
    cdef Device* device = program.device
    cdef Bytes binary = Bytes(<char*>spec.code, spec.length)
    cdef char identity[IDENTITY_CAPACITY]
    cdef Digest key = program.key
    cdef int result
    if spec.form == PREBUILT_BINARY:
        return load(program, &binary, spec.name)
    if device == NULL:
        result = c_describe_compiler(queue.settings, identity, sizeof(identity))
    else:
        result = device.ops.describe_compiler(device, queue.settings, identity, sizeof(identity))
    if result >= 0:
        result = digest_add(&key, identity, strlen(identity))
    if result < 0:
        return result
    if disk_cache_read(queue.settings, &key, &binary):
        result = load(program, &binary, spec.name)
        free(binary.data)
        if result == 0:
            return 0
    if device == NULL:
        result = c_compile(queue.settings, spec.code, &binary)
    else:
        result = device.ops.compile(device, queue.settings, spec.code,
                                    spec.form == GENERATED_SOURCE, &binary)
    if result < 0:
        return result
    result = load(program, &binary, spec.name)
    if result == 0:
        disk_cache_write(queue.settings, &key, &binary)
    free(binary.data)
    return result


cdef int build_add(Build** builds, Program* program) noexcept nogil:
    cdef Build* added = <Build*>malloc(sizeof(Build))
    if added == NULL:
        drop(program)
        return fail_memory()
    pthread_mutex_lock(&lock)
    added[0] = Build(builds[0], program)
    atomic_set_pointer(builds, added)
    pthread_mutex_unlock(&lock)
    return 0


cdef int program_build(const DeviceQueue* queue, const ProgramSpec* spec,
                       Build** builds) noexcept nogil:
    cdef const char* compiler = ""
    cdef Digest key
    if queue.device == NULL:
        compiler = skiff_settings_get(queue.settings, "c_compiler")
    memset(&key, spec.form, sizeof(key))
    cdef int result = (digest_add(&key, spec.code, spec.length)
                       or digest_add(&key, spec.name, strlen(spec.name))
                       or digest_add(&key, compiler, strlen(compiler)))
    if result < 0:
        return result
    cdef Program* program = hold(queue.device, &key)
    if program == NULL:
        return fail_memory()
    pthread_mutex_lock(&program.building)
    if program.function == NULL:
        result = build(program, queue, spec)
    pthread_mutex_unlock(&program.building)
    if result == 0:
        return build_add(builds, program)
    result = fail(shortage() or -result, "%s", last_error())  # compilers do not report a limit
    drop(program)
    return result


cdef int program_from_writer(const DeviceQueue* queue, Writer write, const void* context,
                             const char* name, Build** builds) noexcept nogil:
    cdef char* source = NULL
    cdef size_t length = 0
    cdef FILE* stream = open_memstream(&source, &length)
    if stream == NULL:
        return fail_memory()
    if queue.device != NULL:
        fprintf(stream, "#define SKIFF_GROUP %u\n", group_size(queue.device))
    fprintf(stream, "%s%s", dialect_text, halves_text)
    write(stream, queue.device, context)
    cdef bint failed = ferror(stream) != 0
    failed |= fclose(stream) != 0
    cdef ProgramSpec spec = ProgramSpec(GENERATED_SOURCE, source, length, name)
    cdef int result = fail_memory() if failed else program_build(queue, &spec, builds)
    free(source)
    return result


cdef void* build_find(Build** builds, const Device* device) noexcept nogil:
    cdef const Build* found = <const Build*>atomic_get_pointer(builds)
    while found != NULL and found.program.device != device:
        found = found.next
    return found.program.function if found != NULL else NULL


cdef void builds_free(Build* builds) noexcept nogil:
    while builds != NULL:
        first, builds = builds, builds.next
        drop(first.program)
        free(first)
