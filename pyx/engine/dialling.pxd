# What dial.pyx keeps for a connection.
from pyx.linux cimport addrinfo

cdef struct Dialling:
    addrinfo* addresses
    addrinfo* next_address
