"""The records' C suites on PostgreSQL. test_c_programs.py runs the same ones on SQLite."""

import os
import subprocess

import pytest

from harness import BUILD


@pytest.mark.parametrize("suite", ["records", "records_calls", "records_races", "claim_race"])
def test_postgresql_keeps_the_contract(postgres, suite):
    # The records must not depend on these defaults.
    database = f"ALTER DATABASE {postgres.database}"
    postgres.query(
        f"{database} SET default_transaction_isolation = serializable;"
        f"{database} SET synchronous_commit = off"
    )
    result = subprocess.run(
        [BUILD / f"tests/unit/test_{suite}"],
        env={**os.environ, **postgres.settings()},
        capture_output=True,
        text=True,
        errors="replace",
        timeout=600,
    )
    said = result.stdout + result.stderr
    assert result.returncode == 0 and "SKIPPED" not in said, said
