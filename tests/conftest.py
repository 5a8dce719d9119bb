"""What every test shares: the accounts, the servers' fixtures and the closing line of totals."""

import os

import pytest

pytest.register_assert_rewrite("harness", "replicas", "sdk_node")
pytest_plugins = ["accounts", "services"]
if os.environ.get("BERTH_SANITIZED"):
    pytest_plugins.append("sanitizers.reports")
# Unless one is asked for, as by `make test-cluster`.
collect_ignore = ["cluster", "install", "soak", "vm"]
collect_ignore += ["faults/test_sweep.py", "faults/test_limits_large.py"]


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None or not reporter.stats:
        return
    passed, failed, errors, skipped = (
        len(reporter.stats.get(kind, ())) for kind in ("passed", "failed", "error", "skipped")
    )
    reporter.write_line(f"tests: {passed} passed, {failed + errors} failed, {skipped} skipped")
