import platform
import shutil

import pytest
from systems import System, output_of

from harness import BUILD, ROOT


@pytest.fixture(scope="session")
def package():
    # lintian refuses root as a maintainer.
    output_of(
        ["env", "DEB_MAINTAINER=Berth tests <berth@example.org>", ROOT / "packaging/deb.sh", BUILD]
    )
    return BUILD / "berth.deb"


@pytest.fixture(scope="session")
def installed(package):
    """This host's release, with nothing but the package and what that depends on."""
    system = System("package", platform.freedesktop_os_release()["VERSION_CODENAME"])
    shutil.copy(package, system.root / "var/tmp")
    system.run("""dpkg --purge berth; deluser admin berth || true
        rm -rf /var/lib/berth /etc/systemd/system/berth.service.d ~admin/.local
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends /var/tmp/berth.deb
    """)
    return system
