"""Translates the planners of `tilewise._tiling`, which are plain Python, to Cython.

Each module becomes two. `tiling.<name>` has its records as structs and its functions as inline C,
for the library. The extension `tilewise._tiling.<name>` has the constants, the records and each
function named `plan_*`, and is imported in place of the source.
"""

import ast
import copy
from collections.abc import Iterator
from itertools import starmap
from pathlib import Path
from textwrap import indent

from toolchain.planner_types import Fields, FunctionTypes, Refusal, Scope

C_TYPES = {"int": "Py_ssize_t", "float": "double", "bool": "bint"}
PACKAGE = "tilewise._tiling."
CASTS = """
cdef extern from * nogil:
    Py_ssize_t to_int "(Py_ssize_t)"(double x)
    double to_float "(double)"(double x)
"""


def type_name(annotation: ast.expr | None, owner: ast.stmt) -> str:
    if not isinstance(annotation, ast.Name):
        raise Refusal(owner, "each type must be int, float, bool, an enum or a record")
    return annotation.id


def is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


class Planner(ast.NodeTransformer):
    """One module. As a transformer, it rewrites expressions in Cython's terms."""

    def __init__(self, source: Path) -> None:
        self.name = source.stem
        self.scope = Scope()  # with all that the imported planners know
        self.imports: dict[str, list[str]] = {}  # records and functions, by their module
        self.constants: list[str] = []
        self.enums: list[str] = []
        self.records: list[str] = []
        self.functions: list[ast.FunctionDef] = []
        try:
            for node in ast.parse(source.read_text()).body:
                self.read(node, source)
            self.variables = {
                function.name: FunctionTypes(function, self.scope).variables
                for function in self.functions
            }
        except Refusal as refusal:
            raise SyntaxError(f"{source}:{refusal}") from None

    def read(self, node: ast.stmt, source: Path) -> None:
        scope = self.scope
        match node:
            case ast.ImportFrom(module=str(module)) if module.startswith(PACKAGE):
                other = Planner(source.with_stem(module.removeprefix(PACKAGE)))
                self.borrow(other, [alias.name for alias in node.names])
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                scope.constants[name] = eval(ast.unparse(value), {}, scope.constants)
                self.constants.append(name)
            case ast.ClassDef(name=name, bases=[ast.Name(id="IntEnum")]):
                scope.enums[name] = dict(starmap(self.read_member, enumerate(self.lines_of(node))))
                self.enums.append(name)
            case ast.ClassDef(name=name, bases=[ast.Name(id="NamedTuple")]):
                scope.records[name] = list(map(self.read_field, self.lines_of(node)))
                self.records.append(name)
            case ast.FunctionDef(args=ast.arguments(defaults=[], kwonlyargs=[]), decorator_list=[]):
                parameters = [(x.arg, type_name(x.annotation, node)) for x in node.args.args]
                scope.functions[node.name] = parameters, type_name(node.returns, node)
                self.functions.append(node)
            case ast.ImportFrom(module="typing" | "enum") | ast.Expr(value=ast.Constant()):
                pass
            case _:
                raise Refusal(node, "a planner cannot hold this")

    @staticmethod
    def lines_of(node: ast.ClassDef) -> list[ast.stmt]:
        return [line for line in node.body if not is_docstring(line)]

    @staticmethod
    def read_member(place: int, node: ast.stmt) -> tuple[str, int]:
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=number)):
                if number == place:
                    return name, place
        raise Refusal(node, "an enum's members must be numbered in order from 0")

    @staticmethod
    def read_field(node: ast.stmt) -> tuple[str, str]:
        match node:
            case ast.AnnAssign(target=ast.Name(id=name), annotation=annotation, value=None):
                return name, type_name(annotation, node)
        raise Refusal(node, "a record holds only fields, without defaults")

    def borrow(self, other: "Planner", names: list[str]) -> None:
        ours, theirs = self.scope, other.scope
        ours.constants |= {
            name: theirs.constants[name] for name in names if name in other.constants
        }
        ours.enums |= theirs.enums
        ours.records |= theirs.records
        ours.functions |= theirs.functions
        self.imports[other.name] = [
            name for name in names if name not in other.constants + other.enums
        ]

    def c_type(self, kind: str) -> str:
        return "int" if kind in self.scope.enums else C_TYPES.get(kind, kind)

    def declared(self, fields: Fields) -> list[str]:
        return [f"{self.c_type(kind)} {name}" for name, kind in fields]

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self.scope.constants:
            return ast.Constant(self.scope.constants[node.id])
        return ast.Name(f"to_{node.id}") if node.id in ("int", "float") else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if members := self.scope.enums.get(ast.unparse(node.value)):
            return ast.Constant(members[node.attr])
        return self.generic_visit(node)

    def visit_For(self, node: ast.For) -> ast.AST:
        if members := self.scope.enums.get(ast.unparse(node.iter)):
            node.iter = ast.Call(ast.Name("range"), [ast.Constant(len(members))], [])
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if isinstance(node.op, ast.Div):
            node.left = ast.Call(ast.Name("float"), [node.left], [])
        return self.generic_visit(node)

    def inline_function(self, function: ast.FunctionDef) -> str:
        parameters, result = self.scope.functions[function.name]
        body = ast.unparse(self.visit(ast.Module(copy.deepcopy(function.body), [])))
        locals_ = list(self.variables[function.name].items())[len(parameters) :]
        return (
            f"cdef inline {self.c_type(result)} {function.name}"
            f"({', '.join(self.declared(parameters))}) noexcept nogil:\n"
            + indent("".join(f"cdef {each}\n" for each in self.declared(locals_)) + body, "    ")
        )

    def for_library(self) -> Iterator[str]:
        for module, names in self.imports.items():
            yield from (f"from tiling.{module} cimport {name}" for name in names)
        yield CASTS
        numbers = {name: self.scope.constants[name] for name in self.constants}
        for name in self.enums:
            numbers |= self.scope.enums[name]
        for name, value in numbers.items():
            if isinstance(value, int):
                yield f"cdef enum: {name} = {value}"
        for name in self.records:
            yield "\n    ".join([f"cdef struct {name}:", *self.declared(self.scope.records[name])])
        yield from map(self.inline_function, self.functions)

    def classes(self) -> Iterator[str]:
        """Lets bindings take a record's struct, `value`, straight from it."""
        yield f"cimport cython\ncimport tiling.{self.name} as structs"
        for name in self.records:
            yield f"@cython.final\ncdef class {name}:\n    cdef structs.{name} value"
            yield (
                f"cdef inline {name} box_{name}(structs.{name} value):\n"
                f"    cdef {name} record = {name}.__new__({name})\n"
                "    record.value = value\n"
                "    return record"
            )

    def extension(self) -> Iterator[str]:
        records = self.scope.records

        def unboxed(fields: Fields) -> str:
            return ", ".join(name + ".value" * (kind in records) for name, kind in fields)

        def boxed(value: str, kind: str) -> str:
            return f"box_{kind}({value})" if kind in records else value

        def signature(fields: Fields) -> str:
            checks = [" not None" * (kind in records) for _, kind in fields]
            return ", ".join(map(str.__add__, self.declared(fields), checks))

        yield "# cython: auto_pickle=False, binding=False\ncimport cython\nimport enum"
        for module, names in self.imports.items():
            for name in filter(records.__contains__, names):
                yield f"from {PACKAGE}{module} cimport {name}, box_{name}"
        yield from (f"{name} = {self.scope.constants[name]}" for name in self.constants)
        for name in self.enums:
            yield f"{name} = enum.IntEnum({name!r}, {self.scope.enums[name]})"
        for name in self.records:
            fields = records[name]
            yield "@cython.freelist(4)"
            yield f"cdef class {name}:\n    def __init__(self, {signature(fields)}):"
            yield f"        self.value = structs.{name}({unboxed(fields)})"
            for field, kind in fields:
                yield f"    @property\n    def {field}(self):"
                yield f"        return {boxed(f'self.value.{field}', kind)}"
        for function in self.functions:
            if function.name.startswith("plan_"):
                parameters, result = self.scope.functions[function.name]
                call = f"structs.{function.name}({unboxed(parameters)})"
                yield f"def {function.name}({signature(parameters)}):"
                yield f"    return {boxed(call, result)}"


def translate(source: Path) -> dict[str, str]:
    """The generated files, by path. A module with no records has no extension."""
    planner = Planner(source)
    files = {f"tiling/{planner.name}.pxd": planner.for_library()}
    if planner.records:
        files[f"tilewise/_tiling/{planner.name}.pxd"] = planner.classes()
        files[f"tilewise/_tiling/{planner.name}.pyx"] = planner.extension()
    return {path: "\n".join(lines) + "\n" for path, lines in files.items()}
