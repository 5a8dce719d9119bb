import pytest

from harness import Account, Service


def make_account(kind):
    account = Account(kind)
    yield account
    account.remove()


@pytest.fixture(scope="session")
def root():
    yield from make_account("root")


@pytest.fixture(scope="session")
def user():
    yield from make_account("user")


@pytest.fixture(scope="session", params=["root", "user"])
def account(request):
    """Runs the test once as root and once as an ordinary user."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def service(account):
    """A service with default settings, shared by all tests that leave it as they found it."""
    with Service(account) as running:
        yield running
