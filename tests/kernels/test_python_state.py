"""What a Python kernel brings back from a checkpoint that another one wrote."""

import pytest
from state_driver import Session, python_command

DEFINITIONS = """\
from __future__ import annotations
import abc, collections, dataclasses, enum, functools, os, re, sys, threading, typing
import xml.dom.minidom
from random import random as draw

def fails():
    return 1 / 0

rate = 2
def scaled(x, *, by=1): return x * rate * by
def bump():
    global rate
    rate += 1
square = lambda x: x * x

def counter():
    count = 0
    def add():
        nonlocal count
        count += 1
    return add, lambda: count
add, read = counter()
add()

@functools.lru_cache(maxsize=7)
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)

@functools.singledispatch
def kind(x): return "other"
@kind.register(int)
def _kind(x): return "int"

@dataclasses.dataclass(order=True)
class Point:
    x: int
    tags: list = dataclasses.field(default_factory=list)
point = Point(1)

@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    x: int
frozen = {Frozen(1)}

class Planet(enum.Enum):
    EARTH = (5, 6)
    HOME = (5, 6)
    def __init__(self, mass, radius): self.mass = mass
    def heavy(self): return self.mass > 1
class Mode(enum.IntFlag):
    R = 1
    W = 2
class Coin(str, enum.Enum):
    def __new__(cls, text, cents):
        member = str.__new__(cls, text)
        member._value_, member.cents = text, cents
        return member
    DIME = ("dime", 10)
planet, mode = Planet.EARTH, Mode.R | Mode.W

class Shape(abc.ABC):
    @abc.abstractmethod
    def area(self): ...
    def name(self): return "shape"
class Square(Shape):
    class Corner: pass
    def __init__(self): self.lock = threading.Lock()
    def area(self): return rate
    def name(self): return super().name() + "!"
    @functools.cached_property
    def twice(self): return 2 * self.area()
shape = Square()

class Plugin:
    seen = []
    def __init_subclass__(cls, *, key): Plugin.seen.append(key)
class Csv(Plugin, key="csv"): pass

class Refused(Exception):
    def __init__(self, who, code): super().__init__(f"{who}: {code}"); self.code = code
refused = Refused("bank", 7)

T = typing.TypeVar("T")
Id = typing.NewType("Id", int)
class Box(typing.Generic[T]): pass
class Pair(typing.NamedTuple):
    a: int
    b: int = 2
class Row(typing.TypedDict):
    a: int
pair, box = Pair(1), Box[int]()

shared = [1]
alias, nested = shared, {"a": shared, "b": (shared,)}
shared.append(shared)
groups = collections.defaultdict(lambda: 7)
pattern = re.compile("a+")
everything, environ = globals(), os.environ
chain = None
for _i in range(2000): chain = [chain]
with open("note.txt", "w") as note: note.write("kept")

os.mkdir("work"); os.chdir("work")
os.environ["NEW"] = "\\udcff"; del os.environ["OLD"]
sys.path.insert(0, "/first"); sys.path.append("/last")
"""

FACTS = {
    "a function sees the live globals": "rate = 5; bump(); (scaled(2), rate) == (12, 6)",
    "lambdas work": "square(3) == 9 and groups['new'] == 7",
    "closures share their variables": "add(); read() == 2",
    "lru_cache works": "fib(30) == 832040 and fib.cache_info().maxsize == 7",
    "singledispatch works": "(kind(1), kind('')) == ('int', 'other')",
    "dataclasses work": "dataclasses.asdict(point) == {'x': 1, 'tags': []} and point < Point(2)",
    "default factories work": "repr(Point(3)) == 'Point(x=3, tags=[])' and Frozen(1) in frozen",
    "enums keep members": "planet is Planet.HOME is Planet((5, 6)) and planet.heavy()",
    "flags work": "mode is Mode.R | Mode.W and mode == 3",
    "enums make their own members": "Coin('dime').cents == 10 and Coin.DIME.upper() == 'DIME'",
    "instances keep their class": "type(shape) is Square and shape.name() == 'shape!'",
    "abstract classes stay so": "Shape.__abstractmethods__ == {'area'} and shape.twice == 2 * rate",
    "classes keep their names": "Square.Corner.__qualname__ == 'Square.Corner'",
    "subclasses do not register twice": "Plugin.seen == ['csv'] and issubclass(Csv, Plugin)",
    "exceptions are kept": "(str(refused), refused.code) == ('bank: 7', 7)",
    "typing works": "pair == Pair(1, 2) and Row(a=Id(1)) == {'a': 1} and isinstance(box, Box)",
    "aliases stay so": "alias is shared is nested['a'] is nested['b'][0] is shared[1]",
    "globals are not copied": "everything is globals() and environ is os.environ",
    "submodules are imported": "xml.dom.minidom.parseString('<a/>').firstChild.tagName == 'a'",
    "deep nesting is kept": "len(chain[0][0]) == 1 and sys.getrecursionlimit() < 10000",
    "a closed file stays so": "note.closed and open('../' + note.name).read() == 'kept'",
    "the folder is kept": "os.getcwd().endswith('/home/work')",
    "the environment is kept": "os.environb[b'NEW'] == b'\\xff' and 'OLD' not in os.environ",
    "sys.path is kept": "(sys.path[0], sys.path[-1]) == ('/first', '/last')",
    "future imports hold": "def later(x: Unknown): pass\nTrue",
    "random's generator is not copied": "import random; draw.__self__ is random.random.__self__",
}


@pytest.fixture(scope="module")
def restored(tmp_path_factory):
    """Twice over, since what was restored must be fit to be saved again."""
    with Session(tmp_path_factory.mktemp("kept"), python_command()) as session:
        session.save("1", DEFINITIONS)
        first = session.resume()
        assert first.notices == []
        assert first.checkpoint() == {}
        second = session.resume()
        assert second.notices == []
        yield second


@pytest.fixture
def session(tmp_path):
    with Session(tmp_path, python_command()) as started:
        yield started


@pytest.mark.parametrize("fact", FACTS)
def test_after_a_restore(restored, fact):
    assert restored.run(FACTS[fact]) == "True"


def test_a_traceback_quotes_the_cell_that_defined_a_restored_function(restored):
    for _ in range(2):  # These must not take the number of that cell.
        restored.run("pass")
    assert '"<cell 2>", line 7, in fails\n    return 1 / 0' in restored.fail("fails()")["traceback"]


def test_what_cannot_be_saved_or_loaded_is_named_and_costs_nothing_else(session):
    session.write("helper.py", "class Tool: pass")
    kernel = session.save("""
import socket, sqlite3, threading, multiprocessing, helper
from IPython.display import display
class Unloadable:
    def __setstate__(self, state): print("noise"); display(1); raise SystemExit("no")
class Unsavable:
    def __reduce__(self): print("noise"); display(1); raise KeyboardInterrupt
class Part: pass
first = 1
gen = (n for n in range(3))
in_bad_save = [[1], socket.socket()]
db, thread = sqlite3.connect(":memory:"), threading.Thread()
pipe = multiprocessing.Pipe()[0]
unsavable = Unsavable()
owner = Unloadable(); owner.part = Part(); owner.part.owner = owner
in_bad_load = [owner, Part(), {"key": [2]}]
part = owner.part
tool = helper.Tool()
saved, loaded, also = in_bad_save[0], in_bad_load[2], in_bad_load[2]["key"]
log = open("log.txt", "w"); log.write("buffered")
""")
    assert (kernel.output, kernel.results) == ("", [])
    assert kernel.run("next(gen)") == "0"
    (session.home / "helper.py").unlink()

    kernel = session.resume()
    assert (kernel.output, kernel.results) == ("", [])
    assert set(kernel.lost) == {
        *("gen", "in_bad_save", "db", "thread", "pipe", "unsavable", "log"),
        *("owner", "in_bad_load", "part", "helper", "tool"),
    }
    assert "in_bad_save was not kept: a socket cannot be saved" in kernel.notices
    assert "part was not kept: loading it raised SystemExit: no" in kernel.notices
    assert kernel.run(f"[name for name in {kernel.lost} if name in globals()]") == "[]"
    assert kernel.run("first, saved, loaded, also is loaded['key']") == (
        "(1, [1], {'key': [2]}, True)"
    )
    assert (session.home / "log.txt").read_text() == "buffered"


def test_values_that_hang_are_cut_off_and_the_users_alarm_is_left_alone(session):
    kernel = session.start()
    kernel.run("""
import signal, time
class Spins:
    def __reduce__(self):
        while True: pass
class Stubborn:
    def __reduce__(self):
        while True:
            try: time.sleep(100)
            except: pass
class Sleeps:
    def __init__(self): self.x = 1
    def __setstate__(self, state): time.sleep(100)
def ring(*_): pass
spins, stubborn, sleeps, last = Spins(), Stubborn(), [Sleeps() for _ in range(1000)], [1]
signal.signal(signal.SIGALRM, ring); signal.alarm(1000)
""")
    assert kernel.checkpoint(seconds=1) == {}
    assert kernel.run("signal.getsignal(signal.SIGALRM) is ring, 900 < signal.alarm(0)") == (
        "(True, True)"
    )
    kernel = session.resume(seconds=1)
    assert kernel.lost == ["spins", "stubborn", "sleeps"]
    assert kernel.notices[2] == "sleeps was not kept: loading it took too long"
    assert kernel.run("last, signal.getitimer(signal.ITIMER_REAL)") == "([1], (0.0, 0.0))"


def test_another_versions_bytecode_is_lost_by_name_and_the_report_is_bounded(session):
    session.save("""
import importlib.util, berth_kernel.reducers
berth_kernel.reducers.MAGIC_NUMBER = b"past"
def f(): pass
class C:
    def m(self): pass
c, data = C(), [1]
""")
    kernel = session.resume()
    assert kernel.lost == ["f", "C", "c"]
    assert "compiled by Python" in kernel.notices[0]
    kernel.run("globals().update({f'{n}' + 'é' * 500: (_ for _ in ()) for n in range(1100)})")
    assert kernel.checkpoint() == {}
    kernel = session.resume()
    assert kernel.run("data") == "[1]"
    assert (len(kernel.lost), len(kernel.notices)) == (1000, 20)
    assert max(len(notice.encode()) for notice in kernel.notices) < 500


def test_a_seed_is_kept_only_if_the_user_set_it(tmp_path):
    draw = "random.random(), numpy.random.rand()"
    with Session(tmp_path, python_command("numpy")) as session:
        original = session.save("import random, numpy")
        fork = session.resume()
        ours, theirs = (kernel.run(draw).split() for kernel in (original, fork))
        assert not set(ours) & set(theirs)
        fork.run(f"random.seed(1); numpy.random.seed(1); {draw}")
        assert fork.checkpoint() == {}
        assert session.resume().run(draw) == fork.run(draw)


def test_a_restore_starts_afresh_if_a_preloaded_package_has_been_replaced(tmp_path):
    with Session(tmp_path, python_command("dateutil.relativedelta,matplotlib.rcsetup")) as session:
        kernel = session.save("""
import os, site, cycler
from dateutil.relativedelta import relativedelta
step = relativedelta(days=2)
os.makedirs(site.getusersitepackages())
source = getattr(cycler, "__path__", [cycler.__file__])[0]
os.system(f"cp -r {source} {site.getusersitepackages()}")
os.mkdir("work"); os.chdir("work"); os.environ["NEW"] = "1"
""")
        kernel.run("pass")  # The old copy is forgotten here, and still bound to a variable.
        assert kernel.checkpoint() == {}
        kernel = session.resume()
        assert kernel.lost == []
        assert "/.local/" in kernel.run("cycler.__file__")
        same = "from matplotlib import rcsetup; rcsetup.Cycler is cycler.Cycler, step.days"
        assert kernel.run(same) == "(True, 2)"
        assert kernel.run("[name for name in os.environ if 'BERTH' in name]") == "[]"
        assert kernel.checkpoint() == {}
        assert session.resume().run("os.environ['NEW'], os.getcwd()[-5:]") == "('1', '/work')"
