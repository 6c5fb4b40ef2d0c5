"""A Python adapter as plain code for one trial: its files joined, the trial's values put in, and the rest cut."""

import ast
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

_LITERAL_PARTS = (ast.Constant, ast.Tuple, ast.List, ast.Dict, ast.expr_context)
_PURE_METHODS = {"startswith", "endswith", "get"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def quickstart(code: Mapping[str, Path], attributes: Mapping[str, str]) -> str:
    """`attributes` has the source that takes the place of each `trial.NAME`. The result defines `run()`."""
    module = _Specialise(attributes).visit(ast.Module(list(_joined("adapter", code, set())), []))
    while _drop_unused(module):
        pass
    imports = dict.fromkeys(ast.unparse(one) for one in module.body if _is_import(one))
    rest = [ast.unparse(ast.fix_missing_locations(one)) for one in module.body if not _is_import(one)]
    return "\n\n\n".join(["\n".join(imports), *rest])


def _is_import(node: ast.AST) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom)


def _joined(name: str, code: Mapping[str, Path], seen: set[str], prefix: str = "") -> Iterator[ast.stmt]:
    """A module's statements, after those of our modules that it imports. `base.run` becomes `base_run`."""
    if name in seen:
        return
    seen.add(name)
    tree = ast.parse(code[f"{name}.py"].read_text("utf-8-sig"))
    if prefix:
        own = {bound for one in tree.body if not _is_import(one) for bound in _bound(one)}
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and node.id in own:
                node.id = prefix + node.id
            elif isinstance(node, (*_FUNCTIONS, ast.ClassDef)) and node in tree.body:
                node.name = prefix + node.name
    ours: set[str] = set()
    for statement in tree.body[bool(ast.get_docstring(tree)) :]:
        match statement:
            case ast.ImportFrom(module="harness" | "__future__"):
                pass
            case ast.ImportFrom(module=str(module)) if f"{module}.py" in code:
                yield from _joined(module, code, seen)
            case ast.Import(names=[ast.alias(name=module)]) if f"{module}.py" in code:
                ours.add(module)
                yield from _joined(module, code, seen, f"{module}_")
            case _:
                yield _Flatten(ours).visit(statement)


class _Flatten(ast.NodeTransformer):
    def __init__(self, modules: set[str]) -> None:
        self.modules = modules

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.value, ast.Name) and node.value.id in self.modules:
            return ast.Name(f"{node.value.id}_{node.attr}", node.ctx)
        return self.generic_visit(node)


class _Specialise(ast.NodeTransformer):
    def __init__(self, attributes: Mapping[str, str]) -> None:
        self.attributes = attributes

    def generic_visit(self, node: ast.AST) -> Any:
        super().generic_visit(node)
        match node:
            case ast.Attribute(ast.Name("trial"), name) if name in self.attributes:
                return ast.parse(self.attributes[name], mode="eval").body
            case ast.Name("Broken"):
                return ast.Name("RuntimeError", ast.Load())
            case ast.Call(ast.Name("Result"), [answer, *_]):
                return answer
            case ast.Call(ast.Attribute(owner, method), given, []) if method in _PURE_METHODS:
                return _folded(node, owner, *given)
            case ast.Call():
                node.args = [
                    one for one in node.args if not (isinstance(one, ast.Name) and one.id == "trial")
                ]
                node.keywords = [spread for keyword in node.keywords for spread in _spread(keyword)]
            case ast.Compare(left, _, others):
                return _folded(node, left, *others)
            case ast.BoolOp(_, parts):
                return _folded(node, *parts)
            case ast.UnaryOp(ast.Not(), part):
                return _folded(node, part)
            case ast.If(ast.Constant(value), yes, no) | ast.IfExp(ast.Constant(value), yes, no):
                return yes if value else no
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                node.args.args = [one for one in node.args.args if one.arg != "trial"]
                if not node.decorator_list:  # a framework may read the types of what it registers
                    node.returns = None
                    for argument in node.args.args:
                        argument.annotation = None
        if isinstance(body := getattr(node, "body", None), list):
            ends = [place for place, one in enumerate(body) if isinstance(one, ast.Return | ast.Raise)]
            body[:] = body[: min(ends, default=len(body)) + 1] or [ast.Pass()]
        return node


def _folded(node: ast.expr, *operands: ast.expr) -> ast.expr:
    if not all(isinstance(part, _LITERAL_PARTS) for operand in operands for part in ast.walk(operand)):
        return node
    return ast.parse(repr(eval(ast.unparse(node), {"__builtins__": {}})), mode="eval").body


def _spread(keyword: ast.keyword) -> list[ast.keyword]:
    """`**{"a": 1}` as `a=1`."""
    if keyword.arg is None and isinstance(table := keyword.value, ast.Dict):
        names = [str(key.value) if isinstance(key, ast.Constant) else "" for key in table.keys]
        if all(map(str.isidentifier, names)):
            return list(map(ast.keyword, names, table.values))
    return [keyword]


def _bound(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return [name]
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return [name]
    return []


def _drop_unused(module: ast.Module) -> bool:
    """Whether anything was dropped. What a framework's decorator registers is in use."""
    used = {"run"} | {
        node.id for node in ast.walk(module) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    }
    before, kept = ast.dump(module), []
    for statement in module.body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            statement.names = [
                one for one in statement.names if (one.asname or one.name).split(".")[0] in used
            ]
            needed = bool(statement.names)
        else:
            registered = any(ast.unparse(one) != "cache" for one in getattr(statement, "decorator_list", ()))
            needed = registered or used.issuperset(_bound(statement))
        kept += [statement] if needed else []
    module.body = kept
    return ast.dump(module) != before
