import os
import random

import pytest


@pytest.fixture
def draw(request):
    """Each case has its own sequence. TEST_SEED gives them all another."""
    return random.Random(f"{os.environ.get('TEST_SEED')} {request.node.name}")
