from forwarder.opencl.client.core.types cimport Command, Node


# True if the node has all that the command reads. Otherwise it starts migrations, which the command
# counts in `migrations`, and whose failure becomes its `error`.
cdef extern bint migrate_inputs(Command* command, Node* node) noexcept nogil
