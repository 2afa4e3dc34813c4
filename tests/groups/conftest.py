import pytest

from groups.ranks import Ranks


@pytest.fixture
def ranks(spawn):
    """Forms a group of that many new processes."""
    return lambda size, **settings: Ranks(spawn() for _ in range(size)).form(**settings)
