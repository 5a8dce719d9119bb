"""Installing packages, preloading them, and doing without the zygote."""

import pytest

from running import pictures, quick_service, value_of, wheel

HELLO = wheel("hello", "1.0", "def main(): print('hello')")
NEWER_PANDAS = wheel("pandas", "99.0", "__version__ = '99.0'")


def test_a_bare_pip_install_in_bash_gives_the_package_and_its_command(service):
    code = f"pip install -q {HELLO['path']} && hello-tool && python3 -c 'import hello'"
    reply = service.run(code, "bash", put=[HELLO])
    assert (reply["exit_code"], reply["stdout"], reply["files"]) == (0, "hello\n", []), reply


def test_a_cell_may_be_just_pip_install(service):
    assert "Successfully installed hello-1.0" in service.output(
        f"pip install {HELLO['path']}", put=[HELLO]
    )


@pytest.mark.parametrize("prefix", ["!", "%"])
def test_the_package_that_a_cell_installs_or_upgrades_is_the_one_imported(service, prefix):
    code = f"""
{prefix}pip install -q {HELLO["path"]} {NEWER_PANDAS["path"]}
import hello, pandas
pandas.__version__
"""
    assert value_of(service.run(code, put=[HELLO, NEWER_PANDAS])) == "'99.0'"
    assert value_of(service.run("import pandas\npandas.__version__")) != "'99.0'"


def test_a_module_in_the_home_folder_wins_over_a_preloaded_one(service):
    put = [{"path": "pandas.py", "text": "mine = True"}, {"path": "numpy.csv", "text": ""}]
    code = "import sys, pandas\npandas.mine, 'numpy' in sys.modules"
    assert value_of(service.run(code, put=put)) == "(True, True)"


def test_a_missing_preloaded_module_is_logged_and_the_rest_works(user):
    settings = {"SANDBOX_ZYGOTE": "true", "SANDBOX_PYTHON_PRELOAD": "no_such_module, colorsys"}
    with quick_service(user, **settings) as service:
        reply = service.run("import sys\n'colorsys' in sys.modules")
        assert (value_of(reply), reply["stderr"]) == ("True", "")
        assert "no_such_module is not preloaded" in service.log


def test_without_the_zygote_kernels_share_no_hash_seed_and_still_plot(account):
    with quick_service(account, SANDBOX_PYTHON_PRELOAD="no_such_module") as service:
        assert service.output("print(hash('a'))") != service.output("print(hash('a'))")
        reply = service.run("import matplotlib.pyplot as plt\nplt.plot([1])\nplt.show()")
        assert len(pictures(reply)) == 1 and "no_such_module" not in reply["stderr"]


def test_a_preloaded_library_is_found_under_its_real_path(service):
    """threadpoolctl, which scikit-learn uses, looks for BLAS this way."""
    code = """import ctypes, os
paths = {line.split()[-1] for line in open("/proc/self/maps") if "blas" in line and ".so" in line}
for path in paths:
    ctypes.CDLL(path, os.RTLD_NOLOAD)
print(len(paths) > 0)"""
    assert service.output(code) == "True\n"
