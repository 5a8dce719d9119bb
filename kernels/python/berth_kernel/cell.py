"""Running one cell's source in the shell's namespace."""

import ast
import inspect
import linecache
from types import CodeType
from typing import Any

from .shell import Shell


def parse(shell: Shell, source: str, name: str) -> ast.Module:
    def attempt(text: str) -> ast.Module:
        # With no time of change, linecache keeps the entry whatever happens to a file of that name.
        lines = [line + "\n" for line in text.split("\n")]
        linecache.cache[name] = (len(text), None, lines, name)
        return ast.parse(text, name)

    # Valid Python runs untouched. IPython's rewriting is slow, and also alters string literals that
    # look like prompts.
    try:
        return attempt(source)
    except SyntaxError:
        pass
    return attempt(shell.transform_cell(source))


def evaluate(shell: Shell, code: CodeType) -> Any:
    value = eval(code, shell.user_ns)
    return shell.loop_runner(value) if code.co_flags & inspect.CO_COROUTINE else value


def ends_in_semicolon(statement: ast.stmt, name: str) -> bool:
    line = linecache.getline(name, statement.end_lineno or 0).encode()
    return line[statement.end_col_offset :].lstrip().startswith(b";")


def run_cell(shell: Shell, source: str, name: str) -> Any:
    """Returns the value of the last expression, or None."""
    source = source.replace("\r\n", "\n").replace("\r", "\n")
    tree = shell.transform_ast(parse(shell, source, name))
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    quiet = last and ends_in_semicolon(last, name)

    # Both before either runs, so that a cell with a syntax error does nothing.
    with shell.compile.extra_flags(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT):
        body = shell.compile(tree, name, "exec")
        tail = last and shell.compile(ast.Expression(last.value), name, "eval")
    evaluate(shell, body)
    value = evaluate(shell, tail) if tail else None
    return None if quiet else value
