"""Checks of what calls raise."""

import pytest


def assert_each_raises(*cases):
    """A case is the exception, a pattern for its message or None, and the call."""
    for error, words, call in cases:
        with pytest.raises(error, match=words):
            call()
