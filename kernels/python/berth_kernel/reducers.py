"""How one value is pickled, where cloudpickle's way would not bring it back as it was."""

import dataclasses
import enum
import functools
import io
import marshal
import sys
import threading
import typing
import weakref
from collections.abc import Callable
from contextlib import suppress
from importlib.util import MAGIC_NUMBER
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    ModuleType,
)
from typing import Any

import cloudpickle

from . import rebuild

Reduction = Any

FUNCTION_ATTRIBUTES = (
    *("__name__", "__qualname__", "__module__", "__doc__"),
    *("__defaults__", "__kwdefaults__", "__annotations__", "__dict__"),
)
SHAPING = ("__module__", "__orig_bases__", "__slots__")  # needed when a class is made
ENUM_INTERNALS = {"_member_names_", "_member_map_", "_member_type_", "_value2member_map_"}

# Compared by identity, or the one of its kind: a copy would not do.
SINGLETONS = {
    "dataclasses": [name for name in vars(dataclasses) if name.startswith("_FIELD")]
    + ["MISSING", "KW_ONLY", "_HAS_DEFAULT_FACTORY"],
    "matplotlib": ["rcParams"],
    "numpy.random.mtrand": ["_rand"],
    "os": ["environ"],
    "random": ["_inst"],
    "sys": ["stdin", "stdout", "stderr"],
}

# Some of these would pickle, as a number that means nothing in another process.
BOUND_TO_THE_PROCESS = {
    "_socket.socket": "a socket",
    "_io.FileIO": "an open file",
    "builtins.async_generator": "a generator",
    "builtins.generator": "a generator",
    "multiprocessing.connection._ConnectionBase": "a connection",
    "multiprocessing.process.BaseProcess": "a process",
    "sqlite3.Connection": "a database connection",
    "sqlite3.Cursor": "a database cursor",
    "subprocess.Popen": "a process",
    "threading.Thread": "a thread",
}


def filled(maker: Any, args: tuple[Any, ...], attributes: dict[str, Any]) -> Reduction:
    """In two steps, so that the attributes may refer to the thing itself."""
    return maker, args, attributes, None, None, rebuild.fill


def reduce_cell(cell: CellType) -> Reduction:
    try:
        return filled(rebuild.cell, (), {"cell_contents": cell.cell_contents})
    except ValueError:
        return rebuild.cell, ()


def reduce_file(file: Any) -> Reduction:
    """cloudpickle would put a copy of the contents in its place."""
    if not file.closed:
        raise rebuild.NotKept("an open file cannot be saved")
    return rebuild.closed_file, (getattr(file, "name", None), getattr(file, "mode", "r"))


def reduce_cached(wrapper: Any) -> Reduction:
    if is_importable(wrapper, sys.modules):
        return NotImplemented
    attributes = {
        name: value for name, value in vars(wrapper).items() if name != "cache_parameters"
    }
    return filled(rebuild.cached, (wrapper.__wrapped__, wrapper.cache_parameters()), attributes)


def reduce_lock(lock: Any) -> Reduction:
    if not lock.acquire(blocking=False):
        raise rebuild.NotKept("a lock that is held cannot be saved")
    lock.release()
    return rebuild.lock, (isinstance(lock, type(threading.RLock())),)


def reduce_exception(error: BaseException) -> Reduction:
    builtin = next(base for base in type(error).__mro__ if base.__module__ == "builtins")
    if any(type(member) is MemberDescriptorType for member in vars(builtin).values()):
        return NotImplemented  # It has fields that only __init__ sets.
    return filled(rebuild.exception, (type(error), error.args), vars(error))


def reduce_array(array: Any) -> Reduction:
    """numpy offers no buffer for dates, and would copy them into the pickle."""
    if array.dtype.kind in "mM" and array.ndim:
        return type(array).view, (array.view("i8"), array.dtype)
    return NotImplemented


REDUCERS: dict[Any, Callable[[Any], Reduction]] = {
    CellType: reduce_cell,
    io.BufferedRandom: reduce_file,
    io.BufferedReader: reduce_file,
    io.BufferedWriter: reduce_file,
    io.TextIOWrapper: reduce_file,
    type(functools.cache(len)): reduce_cached,
    type(threading.Lock()): reduce_lock,
    type(threading.RLock()): reduce_lock,
    typing.NewType: lambda new: filled(typing.NewType, (new.__name__, object), vars(new)),
    weakref.WeakKeyDictionary: lambda weak: (type(weak), (), None, None, iter(list(weak.items()))),
    weakref.WeakValueDictionary: lambda weak: (
        type(weak),
        (),
        None,
        None,
        iter(list(weak.items())),
    ),
}


def is_importable(thing: Any, modules: dict[str, Any]) -> bool:
    with suppress(AttributeError, KeyError, TypeError):
        if thing.__module__ != "__main__":
            path = thing.__qualname__.split(".")
            return functools.reduce(getattr, path, modules[thing.__module__]) is thing
    return False


def find_singletons() -> dict[int, tuple[str, str]]:
    found = {}
    for module, names in SINGLETONS.items():
        members = getattr(sys.modules.get(module), "__dict__", {})
        found.update({id(members[name]): (module, name) for name in names if name in members})
    return found


class Pickler(cloudpickle.CloudPickler):
    """Each dump() may refer to what earlier ones wrote, which keeps aliasing between variables."""

    def __init__(
        self,
        file: io.BytesIO,
        buffer_callback: Callable[[Any], bool],
        given: list[Any],
        preloaded: dict[str, Any],
    ) -> None:
        """`given` are objects that the loading side has of its own, in the same order."""
        super().__init__(file, protocol=5, buffer_callback=buffer_callback)
        # persistent_id() would do as well, at the price of a call for every number in a list.
        self.memo = {id(thing): (index, thing) for index, thing in enumerate(given)}
        self.packages: set[str] = set()
        self.filenames: set[str] = set()
        self._given = given
        self._preloaded = preloaded
        self._singletons: dict[int, tuple[str, str]] = {}
        self._reducers: dict[type, Callable[[Any], Reduction] | None] = {}

    def reducer_override(self, thing: Any) -> Reduction:
        kind = type(thing)
        if kind is FunctionType or kind is BuiltinFunctionType or issubclass(kind, type):
            return self._reduce_definition(thing)
        if kind is CodeType:
            self.filenames.add(thing.co_filename)
            # Later versions of marshal write bytes that vary with reference counts.
            return rebuild.code, (MAGIC_NUMBER, rebuild.python_version(), marshal.dumps(thing, 2))
        if issubclass(kind, ModuleType):
            return self._reduce_module(thing)
        self._singletons = self._singletons or find_singletons()
        if place := self._singletons.get(id(thing)):
            return rebuild.named, place
        if kind not in self._reducers:
            self._reducers[kind] = self._choose_reducer(kind)
        reducer = self._reducers[kind]
        return reducer(thing) if reducer else NotImplemented

    def _choose_reducer(self, kind: Any) -> Callable[[Any], Reduction] | None:
        names = [f"{base.__module__}.{base.__name__}" for base in kind.__mro__]
        for name in names:
            if name in BOUND_TO_THE_PROCESS:
                raise rebuild.NotKept(f"{BOUND_TO_THE_PROCESS[name]} cannot be saved")
        if kind.__module__ == "__main__" and kind.__reduce__ is BaseException.__reduce__:
            return reduce_exception
        return reduce_array if names[0] == "numpy.ndarray" else REDUCERS.get(kind)

    def _reduce_module(self, module: ModuleType) -> Reduction:
        name = module.__name__
        if name not in sys.modules and name not in self._preloaded:
            return NotImplemented
        self.packages.add(name.partition(".")[0])
        return rebuild.module, (name,)

    def _reduce_definition(self, thing: Any) -> Reduction:
        if is_importable(thing, sys.modules):
            return NotImplemented
        # From a package that the user has since replaced: the new one's namesake stands for it.
        if is_importable(thing, self._preloaded):
            return rebuild.named, (thing.__module__, thing.__qualname__)
        reduction = self._reduce_function(thing) if type(thing) is FunctionType else None
        reduction = reduction or super().reducer_override(thing)
        if isinstance(thing, type) and reduction is not NotImplemented and len(reduction) > 2:
            return self._reduce_class(thing, reduction)
        return reduction

    def _reduce_function(self, function: FunctionType) -> Reduction:
        """Unlike cloudpickle's, it shares its globals and its closure with the other functions."""
        home: Any = function.__globals__
        if not any(home is thing for thing in self._given):
            module = sys.modules.get(home.get("__name__"))
            if getattr(module, "__dict__", None) is not home:
                return None
            home = module
        attributes = {name: getattr(function, name) for name in FUNCTION_ATTRIBUTES}
        return filled(rebuild.function, (function.__code__, home, function.__closure__), attributes)

    def _reduce_class(self, cls: type, reduction: Reduction) -> Reduction:
        """Adds what cloudpickle drops: the qualified name; an enum's aliases and members' data."""
        maker: Any
        _, args, (attributes, _) = reduction[:3]
        attributes = {**attributes, "__qualname__": cls.__qualname__}
        attributes = {k: v for k, v in attributes.items() if type(v) is not MemberDescriptorType}
        attributes.pop("__slotnames__", None)  # a cache, which pickling an instance fills
        members = {}
        if issubclass(cls, enum.Enum):
            values = {name: member._value_ for name, member in cls.__members__.items()}
            maker, args = rebuild.enumeration, (type(cls), cls.__name__, cls.__bases__, values)
            members = {name: vars(member) for name, member in cls.__members__.items()}
            for name in (*values, *ENUM_INTERNALS):
                attributes.pop(name, None)
        else:
            body = args[3] | {name: vars(cls)[name] for name in SHAPING if name in vars(cls)}
            maker, args = rebuild.skeleton, (type(cls), cls.__name__, cls.__bases__, body)
        return maker, args, (attributes, members), None, None, rebuild.fill_class
