"""What the tests share that only the virtual machine can run."""

import pytest

from harness import Account


@pytest.fixture(scope="module", params=["root", "user"])
def account(request):
    made = Account(request.param)
    yield made
    made.remove()
