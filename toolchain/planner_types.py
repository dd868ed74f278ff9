"""Finds the types in a planner's function, and refuses whatever C would read differently.

Only the syntax that is matched here is let through.
"""

import ast
from dataclasses import dataclass, field

NUMBERS = ("bool", "int", "float")  # a value of each can stand for one of the next

Fields = list[tuple[str, str]]  # names, with their Python types


@dataclass
class Scope:
    """The names that a planner defines or imports."""

    constants: dict[str, int | float] = field(default_factory=dict)
    enums: dict[str, dict[str, int]] = field(default_factory=dict)
    records: dict[str, Fields] = field(default_factory=dict)
    functions: dict[str, tuple[Fields, str]] = field(default_factory=dict)  # parameters and result


class Refusal(Exception):
    def __init__(self, node: ast.stmt | ast.expr, reason: str) -> None:
        super().__init__(f"{node.lineno}: {reason}: {ast.unparse(node).splitlines()[0]}")


class FunctionTypes:
    """`variables` has the type of each parameter and local, which is that of its first value."""

    def __init__(self, function: ast.FunctionDef, scope: Scope) -> None:
        self.scope = scope
        parameters, self.result = scope.functions[function.name]
        self.variables = dict(parameters)
        self.check_block(function.body)

    def check_block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self.check_statement(statement)

    def check_statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
                for target, value in zip(targets, values, strict=True):
                    self.assign(target, self.type_of(value))
            case ast.Assign(targets=[target], value=value):
                self.assign(target, self.type_of(value))
            case ast.AugAssign(target=target, op=operator, value=value):
                operation = ast.copy_location(ast.BinOp(target, operator, value), node)
                self.assign(target, self.type_of(operation))
            case ast.Return(value=ast.expr() as value):
                self.expect(value, self.result)
            case ast.If(test=test) | ast.While(test=test, orelse=[]):
                self.check_condition(test)
                self.check_block(node.body + node.orelse)
            case ast.For(iter=ast.Call(func=ast.Name(id="range"), args=bounds), orelse=[]):
                for bound in bounds:
                    self.expect(bound, "int")
                self.assign(node.target, "int")
                self.check_block(node.body)
            case ast.For(iter=ast.Name(id=enum), orelse=[]) if enum in self.scope.enums:
                self.assign(node.target, enum)
                self.check_block(node.body)
            case ast.Expr(value=ast.Constant()) | ast.Break() | ast.Continue():
                pass
            case _:
                raise Refusal(node, "a planner cannot hold this")

    def assign(self, target: ast.expr, kind: str) -> None:
        if not isinstance(target, ast.Name):
            raise Refusal(target, "a planner assigns to names only")
        check_fit(target, kind, self.variables.setdefault(target.id, kind))

    def expect(self, node: ast.expr, wanted: str) -> None:
        check_fit(node, self.type_of(node), wanted)

    def check_condition(self, node: ast.expr) -> None:
        """Only a condition's truth is used, so here `and` and `or` may join any numbers."""
        if isinstance(node, ast.BoolOp):
            for operand in node.values:
                self.check_condition(operand)
        else:
            self.expect(node, "float")

    def widest(self, nodes: list[ast.expr]) -> str:
        for node in nodes:
            self.expect(node, "float")
        return max(map(self.type_of, nodes), key=NUMBERS.index)

    def type_of(self, node: ast.expr) -> str:
        scope = self.scope
        match node:
            case ast.Constant(value=int() | float() as value):
                return type(value).__name__
            case ast.Name(id=name) if name in scope.constants:
                return type(scope.constants[name]).__name__
            case ast.Name(id=name) if name in self.variables:
                return self.variables[name]
            case ast.Attribute(value=ast.Name(id=name)) if node.attr in scope.enums.get(name, ()):
                return name
            case ast.Attribute(value=record, attr=name):
                if kind := dict(scope.records.get(self.type_of(record), [])).get(name):
                    return kind
            case ast.Call(func=ast.Name(id=name)):
                return self.type_of_call(node, name)
            case ast.BinOp():
                return self.type_of_arithmetic(node)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return max(self.widest([operand]), "int", key=NUMBERS.index)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                self.check_condition(operand)
                return "bool"
            case ast.BoolOp(values=operands):  # Python's `n or 1` is a number, and C's a truth
                for operand in operands:
                    self.expect(operand, "bool")
                return "bool"
            case ast.Compare(left=left, ops=operators, comparators=others):
                if not any(
                    isinstance(x, ast.Is | ast.IsNot | ast.In | ast.NotIn) for x in operators
                ):
                    kind = self.type_of(left)
                    for operand in left, *others:
                        self.expect(operand, kind if kind in scope.enums else "float")
                    return "bool"
            case ast.IfExp(test=test, body=first, orelse=second):
                self.check_condition(test)
                kind = self.type_of(first)
                return kind if kind == self.type_of(second) else self.widest([first, second])
        raise Refusal(node, "a planner cannot hold this")

    def type_of_arithmetic(self, node: ast.BinOp) -> str:
        kind = self.widest([node.left, node.right])
        match node.op:
            case ast.Div():
                return "float"
            case ast.Add() | ast.Sub() | ast.Mult():
                return "float" if kind == "float" else "int"
            case ast.FloorDiv() | ast.Mod() if kind == "int":
                if any(isinstance(side, ast.UnaryOp) for side in (node.left, node.right)):
                    raise Refusal(node, "C rounds a negative quotient the other way")
                return kind
            case ast.BitAnd() | ast.BitOr() | ast.LShift() | ast.RShift() if kind == "int":
                return kind
        raise Refusal(node, f"C has no such operation on a {kind}")

    def type_of_call(self, node: ast.Call, name: str) -> str:
        if name in ("int", "float", "min", "max") and not node.keywords:
            kind = self.widest(node.args)
            return name if name in NUMBERS else kind
        if name in self.scope.records:
            parameters, result = self.scope.records[name], name
        elif name in self.scope.functions:
            parameters, result = self.scope.functions[name]
        else:
            raise Refusal(node, "a planner calls only int, float, min, max and other planners")
        kinds = dict(parameters)
        given = dict(zip(kinds, node.args, strict=False))
        given |= {str(keyword.arg): keyword.value for keyword in node.keywords}
        if given.keys() != kinds.keys():
            raise Refusal(node, f"{name} takes {', '.join(kinds)}")
        for parameter, argument in given.items():
            self.expect(argument, kinds[parameter])
        return result


def check_fit(node: ast.expr, kind: str, wanted: str) -> None:
    widens = kind in NUMBERS and wanted in NUMBERS[NUMBERS.index(kind) :]
    if kind != wanted and not widens:
        raise Refusal(node, f"expected {wanted}, got {kind}")
