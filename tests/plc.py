"""A strict PLC: it runs a function block from blark's parse of it, and shares no code with the library.

Types never convert by themselves, temporaries do not last, and a division by zero or an invalid operation stops it.
"""

import operator
import re

import blark
import numpy as np
from blark import transform as parsed

TYPES = {"REAL": np.float32, "LREAL": np.float64, "INT": np.int16, "DINT": np.int32, "BOOL": np.bool_}
FUNCTIONS = {
    "ABS": np.abs,
    "SQRT": np.sqrt,
    "EXP": np.exp,
    "LN": np.log,
    "SIN": np.sin,
    "COS": np.cos,
    "ATAN": np.arctan,
}
ARITHMETIC = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "=": operator.eq, "<>": operator.ne,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
LOGIC = {"AND": operator.and_, "OR": operator.or_}


def as_type(value, kind):
    """A literal takes the type that its place asks for; nothing else does."""
    is_literal = (type(value), np.dtype(kind).kind) in ((float, "f"), (int, "i"))
    assert is_literal or type(value) is kind, f"{value!r} is no {kind.__name__}"
    return kind(value)


def flattened(initial):
    """blark takes some of an array's entries for nested arrays."""
    if not isinstance(initial, parsed.ArrayInitialization):
        return [initial]
    return [entry for each in initial.elements for entry in flattened(each.element)]


class FunctionBlock:
    def __init__(self, text):
        result = blark.parse_source_code(text)
        assert result.exception is None, result.exception
        (block,) = result.transform().items
        self.name, self.body = str(block.name), block.body
        self.types, self.values, self.sections = {}, {}, {}
        for section in block.declarations:
            for item in section.items:
                self.declare(item, self.sections.setdefault(type(section), []))
        self.inputs, self.outputs = self.sections[parsed.InputDeclarations], self.sections[parsed.OutputDeclarations]

    def declare(self, item, names):
        (name,), spec, first = (
            (str(each.variable.name).lower() for each in item.variables),
            item.init.spec,
            item.init.value,
        )
        assert name not in self.types and re.fullmatch(r"[a-z](_?[a-z0-9])*", name), name
        names.append(name)
        if isinstance(spec, parsed.ArraySpecification):
            self.types[name] = kind = TYPES[spec.type.type_name]
            (ends,) = spec.subranges
            places = range(self.value(ends.start), self.value(ends.stop) + 1)
            entries = (as_type(self.value(each), kind) for each in flattened(first))
            self.values[name] = dict(zip(places, entries, strict=True))
        else:
            self.types[name] = kind = TYPES[spec.type]
            self.values[name] = kind(0) if first is None else as_type(self.value(first), kind)

    def __call__(self, **inputs):
        """One cycle. Inputs that are left out keep their values."""
        assert set(inputs) <= set(self.inputs)
        self.values |= {name: self.types[name](value) for name, value in inputs.items()}
        for name in self.sections[parsed.TemporaryVariableDeclarations]:
            self.values.pop(name, None)
        with np.errstate(divide="raise", invalid="raise", over="ignore", under="ignore"):
            self.run(self.body)
        return {name: self.values[name].item() for name in self.outputs}

    def run(self, statements):
        for statement in statements.statements:
            if isinstance(statement, parsed.AssignmentStatement):
                (name,) = (str(variable.name).lower() for variable in statement.variables)
                assert name not in self.inputs
                self.values[name] = as_type(self.value(statement.expression), self.types[name])
                continue
            branches = (
                each for each in (statement, *statement.else_ifs) if as_type(self.value(each.if_expression), np.bool_)
            )
            if taken := next(branches, statement.else_clause):
                self.run(taken.statements)

    def value(self, node):
        match node:
            case parsed.Real() | parsed.Integer():
                return (float if isinstance(node, parsed.Real) else int)(node.value)
            case parsed.Boolean():
                return np.bool_(node.value == "TRUE")
            case parsed.MultiElementVariable(elements=[parsed.SubscriptList(subscripts=[place])]):
                return self.value(node.name)[as_type(self.value(place), np.int32)]
            case parsed.SimpleVariable():
                return self.values[str(node.name).lower()]
            case parsed.ParenthesizedExpression():
                return self.value(node.expr)
            case parsed.UnaryOperation():
                operand = self.value(node.expr)
                return ~as_type(operand, np.bool_) if node.op == "NOT" else -operand
            case parsed.BinaryOperation() if node.op in LOGIC:
                return LOGIC[node.op](*(as_type(self.value(side), np.bool_) for side in (node.left, node.right)))
            case parsed.BinaryOperation():
                sides = self.value(node.left), self.value(node.right)
                (kind,) = {type(side) for side in sides} - {float, int} or {np.float64}
                assert kind is not np.bool_
                return ARITHMETIC[node.op](*(as_type(side, kind) for side in sides))
            case parsed.FunctionCall(parameters=[argument]):
                return self.call(str(node.name.name), self.value(argument.value))
        raise AssertionError(f"not in the common part of the standard: {node}")

    def call(self, name, argument):
        if name in FUNCTIONS:
            assert type(argument) in (np.float32, np.float64)
            return FUNCTIONS[name](argument)
        source, target = (TYPES[part] for part in name.split("_TO_"))
        argument = as_type(argument, source)
        return target(round(argument.item()) if np.dtype(target).kind == "i" else argument)


class Plc:
    """An exported block behind the calls of a Python controller. Signals are matched by their order."""

    def __init__(self, path, interface):
        self.block, self.interface = FunctionBlock(path.read_text("utf-8")), interface

    def given(self, prefix, names, values):
        variables = [name for name in self.block.inputs if name.startswith(prefix)]
        return dict(zip(variables, (values[name] for name in names), strict=True))

    def reset(self, readings=None, inputs=None):
        self.block(reset=True)
        if inputs is not None:
            self.block(reset=False, manual=True, **self.given("track_", self.interface.input_names, inputs))

    def step(self, readings, setpoints=None):
        signals = self.given("pv_", self.interface.readings, readings) | self.given(
            "sp_", self.interface.setpoints, setpoints
        )
        *commands, self.fault = self.block(reset=False, manual=False, **signals).values()
        return dict(zip(self.interface.input_names, commands, strict=True))
