"""Paths that join again right after each `if`, so that n independent conditions cost 2n runs, not 2ⁿ.

The source is recompiled with each `if` as a small nested function. All that such a function can change
is in its closure and the containers it names, so that state is restored before each path and merged after.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import linecache
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np

from evocontrol.trace.blame import Untraceable, is_users_class
from evocontrol.trace.branches import UNBOUND, explore, same
from evocontrol.trace.handlers import may_be_handled

#: The global name under which recompiled code expects `rejoined`.
HOOK = "__rejoined__"
_LEAVES_ITS_FRAME = (ast.Return, ast.Break, ast.Continue, ast.Yield, ast.YieldFrom, ast.Await, ast.NamedExpr)
# These bind a name in a way that the nested function would keep to itself.
_BINDS_A_NAME = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef, ast.MatchStar)


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _needs_its_frame(node: ast.AST) -> bool:
    is_capture = isinstance(node, ast.MatchAs) and node.name is not None
    return is_capture or isinstance(node, _LEAVES_ITS_FRAME + _BINDS_A_NAME)


class _Wrapper(ast.NodeTransformer):
    """Hands each branch inside a function to the hook."""

    def __init__(self) -> None:
        self.active = False

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.Lambda | ast.ClassDef) -> ast.AST:
        outer = self.active
        shares = any(isinstance(inner, ast.Global | ast.Nonlocal) for inner in ast.walk(node))
        self.active = not shares and not isinstance(node, ast.ClassDef)
        self.generic_visit(node)
        self.active = outer
        return node

    visit_Lambda = visit_ClassDef = visit_FunctionDef

    def _applies(self, node: ast.AST) -> bool:
        return self.active and not any(map(_needs_its_frame, ast.walk(node)))

    def _parsed(self, template: str, node: ast.AST) -> Any:
        tree = ast.parse(template)
        for inner in ast.walk(tree):
            ast.copy_location(inner, node)
        return tree.body

    def visit_If(self, node: ast.If | ast.Try) -> Any:
        if not self._applies(node):
            return self.generic_visit(node)
        stored = [n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
        names = ", ".join(sorted({"__unused__", *stored}))
        # The assignment never runs, but makes the names (at least one) local to the enclosing function.
        template = f"if False: [{names}] = ()\ndef __branch__(): nonlocal {names}\n{HOOK}(__branch__)"
        statements = self._parsed(template, node)
        statements[1].body.append(self.generic_visit(node))
        return statements

    visit_Try = visit_If

    def visit_IfExp(self, node: ast.IfExp | ast.BoolOp) -> Any:
        if not self._applies(node):
            return self.generic_visit(node)
        call = self._parsed(f"{HOOK}(lambda: 0)", node)[0].value
        call.args[0].body = self.generic_visit(node)
        return call

    visit_BoolOp = visit_IfExp


@functools.lru_cache(maxsize=16)
def _recompiled_file(source: str, filename: str) -> dict[CodeType, CodeType]:
    """From the code of each function of a file to its version with wrapped branches."""

    def by_place(tree: ast.Module) -> dict[Any, CodeType]:
        codes = list(nested_code(compile(tree, filename, "exec", dont_inherit=True)))
        places = [(code.co_qualname, code.co_firstlineno) for code in codes]
        return {place: code for place, code in zip(places, codes, strict=True) if places.count(place) == 1}

    before, after = by_place(ast.parse(source)), by_place(_Wrapper().visit(ast.parse(source)))
    return {code: after[place] for place, code in before.items() if place in after}


def recompiled(code: CodeType) -> CodeType:
    """`code` with wrapped branches, or as it is if its source is missing or has changed since."""
    source = "".join(linecache.getlines(code.co_filename))
    try:
        new = _recompiled_file(source, code.co_filename).get(code, code)
    except SyntaxError:
        return code
    return new if new.co_freevars == code.co_freevars else code


def cell_value(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


def _containers(values: Iterable[Any], found: dict[int, Any]) -> dict[int, Any]:
    """The mutable containers that can be reached from these values, by id."""
    for value in values:
        if is_users_class(type(value)) and hasattr(value, "__dict__"):
            value = vars(value)
        if isinstance(value, Iterator | set | deque):
            raise Untraceable("A branch uses an object whose state cannot be restored.")
        if isinstance(value, tuple):
            _containers(value, found)
        elif isinstance(value, list | dict | np.ndarray) and id(value) not in found:
            found[id(value)] = value
            if not isinstance(value, np.ndarray):
                _containers(value.values() if isinstance(value, dict) else value, found)
    return found


def _contents(holder: Any) -> Any:
    if isinstance(holder, CellType):
        return cell_value(holder)
    return list(holder.flat) if isinstance(holder, np.ndarray) else holder.copy()


def _store(holder: Any, contents: Any) -> None:
    if isinstance(holder, CellType):
        if contents is UNBOUND:
            with contextlib.suppress(ValueError):
                del holder.cell_contents
        else:
            holder.cell_contents = contents
    elif isinstance(holder, dict):
        holder.clear()
        holder.update(contents)
    elif isinstance(holder, list):
        holder[:] = contents
    elif not same(_contents(holder), contents):
        holder[...] = np.array(contents, dtype=object).reshape(holder.shape)


def _state(function: Any, cells: dict[int, CellType], values: list[Any], seen: set[int]) -> None:
    """Collect the cells and the values that a function, and the functions it names, can reach."""
    function = getattr(function, "__wrapped__", function)
    if not isinstance(function, FunctionType) or HOOK not in function.__globals__ or id(function) in seen:
        return
    seen.add(id(function))
    closure = function.__closure__ or ()
    cells.update({id(cell): cell for cell in closure})
    names = {name for code in nested_code(function.__code__) for name in code.co_names}
    named = [function.__globals__[name] for name in sorted(names & function.__globals__.keys())]
    for value in [*map(cell_value, closure), *named]:
        values.append(value)
        _state(value, cells, values, seen)


def rejoined(function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """Run all paths of `function`, and leave behind the merger of what they return and what they change."""
    cells: dict[int, CellType] = {}
    values = [*args, *options.values()]
    _state(function, cells, values, set())
    containers = list(_containers(values, {}).values())
    holders = [*cells.values(), *containers]
    before = [_contents(holder) for holder in holders]
    changed: set[int] = set()
    ends: list[list[Any]] = []
    failures: list[tuple[Exception, list[Any]]] = []

    def store(all_contents: list[Any]) -> None:
        for holder, contents in zip(holders, all_contents, strict=True):
            _store(holder, contents)

    def run() -> list[Any]:
        store(before)
        try:
            result = function(*args, **options)
        except Exception as error:
            if not may_be_handled(error):
                raise
            failures.append((error, [_contents(holder) for holder in holders]))
            return [len(failures), UNBOUND]
        after = [_contents(holder) for holder in holders]
        changed.update(id(h) for h, a, b in zip(holders, before, after, strict=True) if not same(a, b))
        ends.append([result, *after[: len(cells)]])
        return [0, [result, *after]]

    failed, joined = explore(run)
    # A path that raised an error does not join the others. It goes on to its handler, as a branch of the caller.
    for number, (error, contents) in enumerate(failures, start=1):
        if failed == number or (joined is UNBOUND and number == len(failures)):
            store(contents)
            raise error
    for variants in zip(*ends, strict=True):
        if any(v is not variants[0] for v in variants) and changed & _containers(variants, {}).keys():
            raise Untraceable("A container is changed in one branch and replaced in another.")
    store(joined[1:])
    return joined[0]
