"""Compiles each program once, and keeps the last few that nothing uses."""
from libc.stdio cimport fclose, ferror, fprintf
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcmp, memset, strlen
from posix.dlfcn cimport dlclose
from posix.unistd cimport write

from pyx.base.errors cimport fail, fail_memory, last_error
from pyx.base.exhaustion cimport shortage
from pyx.base.files cimport Bytes
from pyx.fused.compile.c_compiler cimport c_compile, c_describe_compiler, c_load
from pyx.fused.compile.device_src cimport dialect_text, halves_text, open_memstream
from pyx.fused.compile.disk_cache cimport digest_add, disk_cache_read, disk_cache_write
from pyx.fused.kernels.arguments cimport group_size
from pyx.includes.api cimport skiff_settings_get
from pyx.includes.atomic cimport atomic_get_pointer, atomic_set_pointer
from pyx.includes.linux cimport pthread_atfork, pthread_mutex_lock, pthread_mutex_unlock
from pyx.includes.startup cimport at_load

cdef enum:
    MAX_IDLE = 64
    IDENTITY_CAPACITY = 8192

cdef pthread_mutex_t lock
cdef Program* programs  # the last to be dropped comes first


cdef void forget_in_child() noexcept nogil:
    # Some may be half built, by threads that are gone. Kernels keep those that they have.
    global programs
    memset(&lock, 0, sizeof(lock))
    programs = NULL


cdef at_load guard_against_fork() noexcept nogil:
    pthread_atfork(NULL, NULL, forget_in_child)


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


cdef Program* take_out_surplus(Program* newest) noexcept nogil:
    """Moves a program that has become idle to the front, and gives one that must go for it."""
    global programs
    cdef Program** link = &programs
    cdef Program* surplus = NULL
    cdef int idle = 0
    while link[0] != NULL:
        if link[0] == newest:
            link[0] = newest.next
            continue
        idle += link[0].references == 0
        if idle == MAX_IDLE and surplus == NULL and newest.function != NULL:
            surplus = link[0]
            link[0] = surplus.next
        else:
            link = &link[0].next
    if newest.function == NULL:
        return newest
    newest.next, programs = programs, newest
    return surplus


cdef void drop(Program* program) noexcept nogil:
    pthread_mutex_lock(&lock)
    program.references -= 1
    cdef Program* surplus = take_out_surplus(program) if program.references == 0 else NULL
    pthread_mutex_unlock(&lock)
    if surplus == NULL:
        return
    if surplus.library != NULL:
        dlclose(surplus.library)
    elif surplus.function != NULL:
        surplus.device.ops.unload(surplus.device, surplus.function)
    free(surplus)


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


cdef int build(Program* program, const DeviceQueue* queue, const Recipe* recipe) noexcept nogil:
    cdef Device* device = program.device
    cdef Bytes binary = Bytes(<char*>recipe.code, recipe.length)
    cdef char identity[IDENTITY_CAPACITY]
    cdef Digest key = program.key
    cdef int result
    if recipe.form == PREBUILT_BINARY:
        return load(program, &binary, recipe.name)
    if device == NULL:
        result = c_describe_compiler(queue.settings, identity, sizeof(identity))
    else:
        result = device.ops.describe_compiler(device, queue.settings, identity, sizeof(identity))
    if result >= 0:
        result = digest_add(&key, identity, strlen(identity))
    if result < 0:
        return result
    if disk_cache_read(queue.settings, &key, &binary):
        result = load(program, &binary, recipe.name)
        free(binary.data)
        if result == 0:
            return 0
    if device == NULL:
        result = c_compile(queue.settings, recipe.code, &binary)
    else:
        result = device.ops.compile(device, queue.settings, recipe.code,
                                    recipe.form == GENERATED_SOURCE, &binary)
    if result < 0:
        return result
    result = load(program, &binary, recipe.name)
    if result == 0:
        disk_cache_write(queue.settings, &key, &binary)
    free(binary.data)
    return result


cdef int program_get(const DeviceQueue* queue, const Recipe* recipe, Program** out) noexcept nogil:
    cdef const char* compiler = ""
    cdef Digest key
    if queue.device == NULL:
        compiler = skiff_settings_get(queue.settings, "c_compiler")
    memset(&key, recipe.form, sizeof(key))
    cdef int result = (digest_add(&key, recipe.code, recipe.length)
                       or digest_add(&key, recipe.name, strlen(recipe.name))
                       or digest_add(&key, compiler, strlen(compiler)))
    if result < 0:
        return result
    cdef Program* program = hold(queue.device, &key)
    if program == NULL:
        return fail_memory()
    pthread_mutex_lock(&program.building)
    if program.function == NULL:
        result = build(program, queue, recipe)
    pthread_mutex_unlock(&program.building)
    if result < 0:
        result = fail(shortage() or -result, "%s", last_error())  # a compiler does not say
        drop(program)
    else:
        out[0] = program
    return result


cdef int program_from_writer(const DeviceQueue* queue, Writer write, const void* context,
                             const char* name, Program** out) noexcept nogil:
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
    cdef Recipe recipe = Recipe(GENERATED_SOURCE, source, length, name)
    cdef int result = fail_memory() if failed else program_get(queue, &recipe, out)
    free(source)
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


cdef void* build_find(Build** builds, const Device* device) noexcept nogil:
    cdef const Build* found = <const Build*>atomic_get_pointer(builds)
    while found != NULL and found.program.device != device:
        found = found.next
    return found.program.function if found != NULL else NULL


cdef void builds_free(Build* builds) noexcept nogil:
    cdef Build* rest
    while builds != NULL:
        rest = builds.next
        drop(builds.program)
        free(builds)
        builds = rest
