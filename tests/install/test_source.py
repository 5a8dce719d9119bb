"""A clone on a bare system, in the hands of a user with sudo."""

import pytest
from systems import PANDAS, System

QUICKLY = "MESON_FLAGS='-Doptimization=0 -Ddebug=false --werror'"


@pytest.mark.parametrize("release", ["bookworm", "trixie"])
def test_make_runs_packages_and_installs(release):
    system = System(release, release)
    system.clone()
    log = system.run(
        f"""cd berth; make run {QUICKLY} >log 2>&1 </dev/null &
        until grep -q 'Berth is running' log; do kill -0 $! || {{ cat log; exit 1; }}; sleep 1; done
        cat log""",
        "admin",
    )
    assert "Oslo" in log
    system.run("cd berth; make deb install PREFIX=~/.local; cp build/berth.deb ~", "admin")
    assert system.run(f"rm -rf berth; .local/bin/berth run -c '{PANDAS}'", "admin") == "6\n"
    assert "root/root" in system.run("dpkg-deb -c berth.deb | grep usr/bin/berth", "admin")
