"""Reads the settings, key and private data of a listener or a connection from skiff_options."""
from libc.errno cimport EINVAL
from libc.string cimport memcpy, memset

from pyx.base.errors cimport fail, struct_import
from pyx.base.fork cimport fork_guard
from pyx.base.keyfile cimport key_load
from pyx.base.log cimport log_check
from pyx.base.settings.store cimport settings_resolve
from pyx.includes.api cimport (
    SKIFF_DEFER_ACCEPT, SKIFF_MAX_GREETING, SKIFF_USE_SOCKET, skiff_settings_free,
    skiff_settings_get,
)
from pyx.includes.stdc cimport explicit_bzero


cdef int params_read(const skiff_options* given, skiff_options* options,
                     ConnectParams* params) noexcept nogil:
    fork_guard()
    memset(params, 0, sizeof(ConnectParams))
    memset(options, 0, sizeof(skiff_options))
    if given != NULL and struct_import(options, sizeof(skiff_options), given) < 0:
        return -EINVAL
    if options.flags & ~(SKIFF_DEFER_ACCEPT | SKIFF_USE_SOCKET):
        return fail(EINVAL, "the options have an unknown flag")
    if options.greeting_length > SKIFF_MAX_GREETING:
        return fail(EINVAL, "a greeting may have %d bytes", SKIFF_MAX_GREETING)
    if options.greeting != NULL:
        params.private_data.length = options.greeting_length
        memcpy(params.private_data.data, options.greeting, options.greeting_length)
    cdef int result = (settings_resolve(options.settings, &params.settings)
                       or log_check(params.settings)
                       or key_load(skiff_settings_get(params.settings, "key_file"), params.key))
    if result < 0:
        params_free(params)
    return result


cdef void params_free(ConnectParams* params) noexcept nogil:
    skiff_settings_free(params.settings)
    explicit_bzero(params, sizeof(ConnectParams))


cdef ConnectParams* params_of(Connection* connection) noexcept nogil:
    """An accepted connection uses its listener's until its handshake ends."""
    return &(connection.parent if connection.parent != NULL else connection).handshake.params
