# With the endpoint locked.
from pyx.engine.core.types cimport Endpoint, RemoteWindow
from pyx.memory.memory_ops cimport Device

# Makes `window.opened` the address at which that GPU reaches it, or any GPU if `device` is NULL.
# False if it cannot. The first time, it may wait for the device.
cdef extern bint ipc_window_open(RemoteWindow* window, Device* device) noexcept nogil
# For a FRAME_RELEASE at the head of the queue. True if it has been taken out, and will be queued
# again once the window is unmapped.
cdef extern bint ipc_window_defer_release(Endpoint* ep) noexcept nogil
