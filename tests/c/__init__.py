"""C programs written against skiff.h, and the tests that run them."""
