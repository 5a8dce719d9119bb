import pytest

from harness import Service
from running import quick_service


@pytest.fixture(scope="session")
def service(account):
    """A service with default settings, shared by all tests that leave it as they found it."""
    with Service(account) as running:
        yield running


@pytest.fixture(scope="module")
def quick(user):
    """An ordinary user's service with no preloaded Python, for the tests of one file."""
    with quick_service(user) as running:
        yield running
