"""The records' C suites on PostgreSQL. test_c_programs.py runs the same ones on SQLite."""

import os

import pytest

from harness import BUILD, assert_succeeds


@pytest.mark.parametrize("suite", ["records", "records_calls", "records_races", "claim_race"])
def test_postgresql_keeps_the_contract(postgres, suite):
    # The records must not depend on these defaults.
    database = f"ALTER DATABASE {postgres.database}"
    postgres.query(
        f"{database} SET default_transaction_isolation = serializable;"
        f"{database} SET synchronous_commit = off"
    )
    env = {**os.environ, **postgres.settings()}
    assert "SKIPPED" not in assert_succeeds(BUILD / f"tests/unit/test_{suite}", env=env)
