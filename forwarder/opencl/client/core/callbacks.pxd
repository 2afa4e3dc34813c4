from forwarder.opencl.client.core.types cimport Callback, Context, Node


cdef extern Callback* callback_new(void* object, void* function, void* data) noexcept nogil
# Both free the callback. The first runs it now, without the lock. The second queues it for the
# callback thread, and holds its object until it has run.
cdef extern void callback_run(Callback* callback) noexcept nogil
cdef extern void callback_defer(Callback* callback) noexcept nogil
# Call it when the process exits, or in a forked child.
cdef extern void callbacks_stop() noexcept nogil

cdef extern void contexts_add(Context* context) noexcept nogil
cdef extern void contexts_remove(Context* context) noexcept nogil
# Calls the error callback of each context that has a device on the node.
cdef extern void contexts_notify(const Node* node, const char* text) noexcept nogil
