"""Fixtures of those who run berth."""

import os

import pytest

from harness import Account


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
def admin(request):
    """Root if the tests have it, since its service starts soonest, and else the ordinary user."""
    return request.getfixturevalue("user" if os.geteuid() else "root")
