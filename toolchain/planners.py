"""Translates the planners of `tilewise._tiling`, which are plain Python, to Cython.

Each module becomes two. `tiling.<name>` has its records as structs and its functions as inline C,
for the library. The extension `tilewise._tiling.<name>` has the constants, the records and each
function named `plan_*`, and is imported in place of the source.
"""

import ast
import copy
from collections.abc import Iterator
from pathlib import Path
from textwrap import indent

C_TYPES = {"int": "Py_ssize_t", "float": "double", "bool": "bint"}
PACKAGE = "tilewise._tiling."
CASTS = """
cdef extern from * nogil:
    Py_ssize_t to_int "(Py_ssize_t)"(double x)
    double to_float "(double)"(double x)
"""

Fields = list[tuple[str, str]]  # names, with their Python types


def c_type(kind: str, prefix: str = "") -> str:
    return C_TYPES.get(kind, prefix + kind)


def declared(fields: Fields) -> list[str]:
    return [f"{c_type(kind)} {name}" for name, kind in fields]


def parameters(function: ast.FunctionDef) -> Fields:
    return [(each.arg, type_name(each.annotation)) for each in function.args.args]


def type_name(annotation: ast.expr | None) -> str:
    if not isinstance(annotation, ast.Name):
        raise TypeError("a planner's every parameter and result is an int, float, bool or record")
    return annotation.id


class Planner(ast.NodeTransformer):
    """One module. As a transformer, it rewrites the expressions that C would read differently."""

    def __init__(self, source: Path) -> None:
        self.name = source.stem
        self.imports: dict[str, list[str]] = {}
        self.constants: dict[str, int | float] = {}
        self.records: dict[str, Fields] = {}
        self.borrowed_records: dict[str, str] = {}  # and the module of each
        self.functions: list[ast.FunctionDef] = []
        # The type of each record's field, as "Record.field", and of each function's result.
        self.types = {"int": "int", "float": "float"}
        for node in ast.parse(source.read_text()).body:
            match node:
                case ast.ImportFrom(module=str(module)) if module.startswith(PACKAGE):
                    other = Planner(source.with_stem(module.removeprefix(PACKAGE)))
                    self.borrow(other, [alias.name for alias in node.names])
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    self.constants[name] = eval(ast.unparse(value), {}, self.constants)
                case ast.ClassDef(name=name, body=body):
                    self.records[name] = [
                        (ast.unparse(field.target), type_name(field.annotation))
                        for field in body
                        if isinstance(field, ast.AnnAssign)
                    ]
                    self.types |= {f"{name}.{field}": kind for field, kind in self.records[name]}
                    self.types[name] = name
                case ast.FunctionDef():
                    self.functions.append(node)
                    self.types[node.name] = type_name(node.returns)
                case ast.Expr(value=ast.Constant()) | ast.ImportFrom(module="typing"):
                    pass
                case _:
                    raise SyntaxError(f"{source}:{node.lineno}: a planner cannot hold this")

    def borrow(self, other: "Planner", names: list[str]) -> None:
        self.constants |= {name: other.constants[name] for name in names if name in other.constants}
        self.borrowed_records |= {name: other.name for name in names if name in other.records}
        self.types |= other.types
        self.imports[other.name] = [name for name in names if name not in other.constants]

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self.constants:
            return ast.Constant(self.constants[node.id])
        return ast.Name(f"to_{node.id}") if node.id in ("int", "float") else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if isinstance(node.op, ast.Div):
            node.left = ast.Call(ast.Name("float"), [node.left], [])
        return self.generic_visit(node)

    def type_of(self, node: ast.expr, variables: dict[str, str]) -> str:
        """Python's type, which Cython's own inference would often take for `object`."""
        match node:
            case ast.Constant(value=value):
                return type(value).__name__
            case ast.Name(id=name):
                return variables.get(name) or type(self.constants[name]).__name__
            case ast.Attribute(value=record, attr=field):
                return self.types[f"{self.type_of(record, variables)}.{field}"]
            case ast.Call(func=ast.Name(id=name)) if name in self.types:
                return self.types[name]
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()):
                return "bool"
            case ast.BinOp(op=ast.Div()):
                return "float"
        operands = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
        skipped = isinstance(node, ast.IfExp | ast.Call)  # the condition, or `min` or `max`
        kinds = [self.type_of(operand, variables) for operand in operands[skipped:]]
        return next((kind for kind in ("float", "int") if kind in kinds), kinds[0])

    def variables(self, function: ast.FunctionDef) -> Fields:
        variables = dict(parameters(function))
        statements = [node for node in ast.walk(function) if isinstance(node, ast.stmt)]
        for node in sorted(statements, key=lambda node: node.lineno):
            match node:
                case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=values)):
                    pass
                case (
                    ast.Assign(targets=[name], value=value)
                    | ast.AugAssign(target=name, value=value)
                ):
                    names, values = [name], [value]
                case ast.For(target=name):
                    names, values = [name], [ast.Constant(0)]
                case _:
                    continue
            for name, value in zip(names, values, strict=True):
                kind = self.type_of(value, variables)
                if variables.setdefault(ast.unparse(name), kind) == "int" and kind == "float":
                    raise TypeError(f"{self.name}.py:{node.lineno}: an int cannot take a float")
        return list(variables.items())[len(function.args.args) :]

    def inline_function(self, function: ast.FunctionDef) -> str:
        body = ast.unparse(self.visit(ast.Module(copy.deepcopy(function.body), [])))
        locals_ = "".join(f"cdef {variable}\n" for variable in declared(self.variables(function)))
        return (
            f"cdef inline {c_type(type_name(function.returns))} {function.name}"
            f"({', '.join(declared(parameters(function)))}) noexcept nogil:\n"
            + indent(locals_ + body, "    ")
        )

    def for_library(self) -> Iterator[str]:
        for module, names in self.imports.items():
            yield from (f"from tiling.{module} cimport {name}" for name in names)
        yield CASTS
        for name, value in self.constants.items():
            if isinstance(value, int):
                yield f"cdef enum: {name} = {value}"
        for name, fields in self.records.items():
            yield "\n    ".join([f"cdef struct {name}:", *declared(fields)])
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
        def unboxed(fields: Fields) -> str:
            return ", ".join(name + ".value" * (kind not in C_TYPES) for name, kind in fields)

        def boxed(value: str, kind: str) -> str:
            return value if kind in C_TYPES else f"box_{kind}({value})"

        def signature(fields: Fields) -> str:
            checks = ["" if kind in C_TYPES else " not None" for _, kind in fields]
            return ", ".join(map(str.__add__, declared(fields), checks))

        yield "# cython: auto_pickle=False, binding=False\ncimport cython"
        for name, module in self.borrowed_records.items():
            yield f"from {PACKAGE}{module} cimport {name}, box_{name}"
        yield from (f"{name} = {value}" for name, value in self.constants.items())
        for name, fields in self.records.items():
            yield "@cython.freelist(4)"
            yield f"cdef class {name}:\n    def __init__(self, {signature(fields)}):"
            yield f"        self.value = structs.{name}({unboxed(fields)})"
            for field, kind in fields:
                yield f"    @property\n    def {field}(self):"
                yield f"        return {boxed(f'self.value.{field}', kind)}"
        for function in self.functions:
            if function.name.startswith("plan_"):
                call = f"structs.{function.name}({unboxed(parameters(function))})"
                yield f"def {function.name}({signature(parameters(function))}):"
                yield f"    return {boxed(call, type_name(function.returns))}"


def translate(source: Path) -> dict[str, str]:
    """The generated files, by path. A module with no records has no extension."""
    planner = Planner(source)
    files = {f"tiling/{planner.name}.pxd": planner.for_library()}
    if planner.records:
        files[f"tilewise/_tiling/{planner.name}.pxd"] = planner.classes()
        files[f"tilewise/_tiling/{planner.name}.pyx"] = planner.extension()
    return {path: "\n".join(lines) + "\n" for path, lines in files.items()}
