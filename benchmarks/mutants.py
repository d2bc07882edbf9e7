"""Every one-line slip of a few mechanical kinds in a module's source. Logging and text are left alone."""

import ast
from collections import Counter
from copy import deepcopy
from typing import NamedTuple

SWAPPED = {
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Is: ast.IsNot,
    ast.IsNot: ast.Is,
    ast.In: ast.NotIn,
    ast.NotIn: ast.In,
    ast.And: ast.Or,
    ast.Or: ast.And,
    ast.Add: ast.Sub,
}
CONFUSED = {"actor_id": "session_id", "session_id": "actor_id"}


class Mutant(NamedTuple):
    name: str
    module: str
    lines: range  # one of them runs whenever the slip does; empty outside a function
    source: str


def mutants(module, source):
    tree, seen = ast.parse(source), Counter()
    for function, statement, holder, key in _places(tree, None, None):
        node = _get(holder, key)
        for new in _slips(node, is_in_function=function is not None):
            name = f"{function or 'module'}: {_brief(node)} -> {_change(node, new)}"
            seen[name] += 1
            _set(holder, key, new)
            mutated = ast.unparse(tree)
            _set(holder, key, node)
            end = statement.body[0].lineno - 1 if hasattr(statement, "body") else statement.end_lineno
            lines = range(statement.lineno, max(end, statement.lineno) + 1) if function else range(0)
            yield Mutant(name + (f" #{seen[name]}" if seen[name] > 1 else ""), module, lines, mutated)


def _places(node, function, statement):
    """Each node with its function and statement, as the list or node that holds it and its index or field there."""
    for field, value in ast.iter_fields(node):
        if field in ("annotation", "returns", "decorator_list") or (
            isinstance(node, ast.FunctionDef) and field == "args"
        ):
            continue
        for holder, key in [(value, i) for i in range(len(value))] if isinstance(value, list) else [(node, field)]:
            child = _get(holder, key)
            if isinstance(child, ast.AST) and not _is_left_alone(child):
                own = child if isinstance(child, ast.stmt) else statement
                yield function, own, holder, key
                yield from _places(child, function or (child.name if isinstance(child, ast.FunctionDef) else None), own)


def _is_left_alone(node):
    if isinstance(node, ast.Expr):
        return isinstance(node.value, ast.Constant) or ast.unparse(node).startswith("logger.")
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING")


def _slips(node, is_in_function):
    def changed(**fields):
        new = deepcopy(node)
        vars(new).update(fields)
        return new

    match node:
        case ast.Expr() | ast.Assign() | ast.AnnAssign() | ast.Raise() | ast.Return() | ast.Continue() if (
            is_in_function
        ):
            yield ast.Pass()
        case ast.If(test=test) | ast.IfExp(test=test) if not isinstance(test, ast.Compare):
            yield changed(test=ast.UnaryOp(ast.Not(), test))
        case ast.Compare(ops=[op]) if type(op) in SWAPPED:
            yield changed(ops=[SWAPPED[type(op)]()])
        case ast.BoolOp(op=op) | ast.BinOp(op=op) if type(op) in SWAPPED:
            yield changed(op=SWAPPED[type(op)]())
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value)):
            yield ast.Constant(value // 100 if value >= 10_000 else value + 1)
        case ast.UnaryOp(op=ast.USub()):
            yield ast.Constant(0)
        case ast.Attribute(attr=name, value=ast.Attribute(attr="config")) if name in CONFUSED:
            yield changed(attr=CONFUSED[name])
        case ast.Call(func=ast.Name(id="reversed"), args=[reversed_one]):
            yield reversed_one
        case ast.Call(keywords=keywords):
            for dropped in (keyword for keyword in keywords if keyword.arg):
                yield changed(keywords=[keyword for keyword in keywords if keyword is not dropped])


def _brief(node):
    if isinstance(node, ast.Call):
        return f"{ast.unparse(node.func).rpartition('.')[2]}()"
    return ast.unparse(getattr(node, "test", node))[:70]


def _change(node, new):
    if isinstance(node, ast.Call) and isinstance(new, ast.Call):
        [dropped] = {each.arg for each in node.keywords} - {each.arg for each in new.keywords}
        return f"without {dropped}"
    if isinstance(node, ast.If | ast.IfExp):
        return "negated"
    return (
        type(getattr(new, "ops", [getattr(new, "op", None)])[0]).__name__
        if hasattr(new, "left") or hasattr(new, "values")
        else ast.unparse(new)[:30]
    )


def _get(holder, key):
    return holder[key] if isinstance(holder, list) else getattr(holder, key)


def _set(holder, key, node):
    if isinstance(holder, list):
        holder[key] = node
    else:
        setattr(holder, key, node)
