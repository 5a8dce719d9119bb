"""A pytest plugin that fails the test during which a sanitizer reported, whichever process it was.

The harness reads a service's log only when a `with` stops it: many tests later, or never.
"""

import re
from collections import Counter

import pytest

from harness import Account

REPORT = re.compile(
    r"^[^\n]*(?:WARNING|ERROR): \w+Sanitizer.*?(?:^SUMMARY: .*?$|\Z)"
    r"|^[^\n]*(?:Sanitizer|: runtime error: )[^\n]*",
    re.M | re.S,
)
read_so_far = Counter()


def unread_logs():
    for home in Account.homes:
        for log in [*home.glob("*/log"), *home.glob("*/embedded.log")]:
            with log.open("rb") as file:
                file.seek(read_so_far[log])
                yield file.read().decode(errors="replace")
                read_so_far[log] = file.tell()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    captured = [
        text for title, text in report.sections if title == f"Captured stderr {report.when}"
    ]
    if found := REPORT.findall("\n".join([*captured, *unread_logs()])):
        report.outcome = "failed"
        report.longrepr = "\n\n".join([*found, report.longreprtext])
