"""What saved pickles call when they are loaded. Names and arguments are part of the format."""

import abc
import functools
import importlib
import marshal
import os
import sys
import threading
from importlib.util import MAGIC_NUMBER
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any


class NotKept(Exception):
    """Its message is the reason that the user is given."""


def module(name: str) -> ModuleType:
    return importlib.import_module(name)


def named(module_name: str, path: str) -> Any:
    return functools.reduce(getattr, path.split("."), module(module_name))


def code(magic: bytes, python: str, marshalled: bytes) -> CodeType:
    # Another version's bytecode would crash the interpreter.
    if magic != MAGIC_NUMBER:
        raise NotKept(f"its code was compiled by Python {python}, and this is {python_version()}")
    loaded: CodeType = marshal.loads(marshalled)
    return loaded


def python_version() -> str:
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def function(body: CodeType, home: Any, closure: tuple[CellType, ...] | None) -> FunctionType:
    """`home` is its globals, or the module that has them."""
    return FunctionType(body, home if isinstance(home, dict) else vars(home), closure=closure)


def cell() -> CellType:
    return CellType()


def cached(wrapped: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(wrapped)


def exception(cls: Any, args: tuple[Any, ...]) -> Any:
    """Without __init__, whose parameters are seldom the `args` that it passes on."""
    error = cls.__new__(cls)
    error.args = args
    return error


def lock(reentrant: bool) -> Any:
    return threading.RLock() if reentrant else threading.Lock()


def closed_file(name: Any, mode: str) -> Any:
    """What `with open(...) as file` leaves behind. The file itself is not touched."""
    with open(os.devnull, mode.replace("x", "w")) as file:
        buffered: Any = getattr(file, "buffer", file)
        buffered.raw.name = name
    return file


def fill(thing: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(thing, name, value)


def skeleton(meta: Any, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> Any:
    """An empty class. Metaclasses written in Python and the user's __init_subclass__ do not run
    again: what they did was saved, and the arguments they need were not."""
    plain = next(m for m in meta.__mro__ if m is abc.ABCMeta or type(m.__new__) is not FunctionType)
    users = {cls for base in bases for cls in base.__mro__ if cls.__module__ == "__main__"}
    hooks = {cls: hook for cls in users if (hook := vars(cls).get("__init_subclass__"))}
    try:
        for cls in hooks:
            type.__delattr__(cls, "__init_subclass__")
        return plain.__new__(meta, name, bases, body)
    finally:
        for cls, hook in hooks.items():
            type.__setattr__(cls, "__init_subclass__", hook)


def fill_class(cls: Any, state: tuple[dict[str, Any], dict[str, dict[str, Any]]]) -> None:
    attributes, members = state
    for name, value in attributes.items():
        if name == "_abc_impl":
            for subclass in value:
                abc.ABCMeta.register(cls, subclass)
        else:
            type.__setattr__(cls, name, value)
    for name, own in members.items():
        vars(cls[name]).update(own)


def enumeration(meta: Any, name: str, bases: tuple[type, ...], values: dict[str, Any]) -> Any:
    """Has its members, aliases too, and as yet no methods."""
    body = meta.__prepare__(name, bases)
    for member, value in values.items():
        body[member] = value
    return meta(name, bases, body)
