"""A safe evaluator for arithmetic and logic over columns. The text is parsed, and never run as Python."""

import ast
import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tabgate.errors import UsageError, first_line

MAX_LENGTH, MAX_NODES = 2000, 400

EXPRESSION_FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{name: (getattr(np, name), 1) for name in ("abs", "sqrt", "exp", "log", "sin", "cos", "tanh", "sign", "floor")},
    **dict.fromkeys(["minimum", "min"], (np.minimum, 2)),
    **dict.fromkeys(["maximum", "max"], (np.maximum, 2)),
    **{name: (getattr(np, name), 1) for name in ("ceil", "round", "square", "tan", "arctan", "logical_not")},
    **{name: (getattr(np, name), 2) for name in ("arctan2", "hypot", "power", "mod")},
    **{f"logical_{name}": (getattr(np, f"logical_{name}"), 2) for name in ("and", "or", "xor")},
    "clip": (np.clip, 3),
    "where": (np.where, 3),
}
ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
LOGIC: dict[type, Callable[..., Any]] = {
    **dict.fromkeys([ast.And, ast.BitAnd], np.logical_and),
    **dict.fromkeys([ast.Or, ast.BitOr], np.logical_or),
    ast.BitXor: np.logical_xor,
    **dict.fromkeys([ast.Not, ast.Invert], np.logical_not),
}
CASTS: dict[str, Callable[..., Any]] = {"int": np.trunc, "float": np.positive, "bool": lambda values: values != 0}
COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


def evaluate_expression(text: str, columns: Mapping[str, Any]) -> Any:
    """Evaluate `text`, in which a name stands for one of `columns`.

    All numbers are float64, so a huge power overflows to infinity and cannot exhaust memory.
    """
    try:
        if len(text) > MAX_LENGTH:
            raise ValueError(f"it is over {MAX_LENGTH:,} characters long")
        tree = ast.parse(" ".join(text.split()), mode="eval")
        if sum(1 for _ in ast.walk(tree)) > MAX_NODES:
            raise ValueError("it has too many parts")
        with np.errstate(all="ignore"):
            return _value(tree.body, columns)
    except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError) as error:
        raise UsageError(f"cannot evaluate {text[:80]!r}: {first_line(error)}") from None


def _value(node: ast.expr, columns: Mapping[str, Any]) -> Any:
    def of(*nodes: ast.expr) -> list[Any]:
        return [_value(each, columns) for each in nodes]

    def applied(sign: ast.AST, *nodes: ast.expr) -> Any:
        if type(sign) in LOGIC:
            values = of(*nodes)
            return functools.reduce(LOGIC[type(sign)], values) if len(values) > 1 else LOGIC[type(sign)](*values)
        return ARITHMETIC[type(sign)](*(np.asarray(value, dtype=np.float64) for value in of(*nodes)))

    match node:
        case ast.Constant(value=str(text)):
            return np.str_(text)
        case ast.Constant(value=int(number) | float(number)):
            return np.float64(number)
        case ast.Attribute(ast.Name(id="np"), "pi"):
            return np.float64(np.pi)
        case ast.Call(func=ast.Attribute(value, "astype"), args=[ast.Name(id=kind)], keywords=[]) if kind in CASTS:
            return CASTS[kind](np.asarray(_value(value, columns), dtype=np.float64))
        case ast.Name(id=name):
            if name not in columns:
                raise ValueError(f"{name} is none of {', '.join(columns) or 'the earlier columns'}")
            return np.asarray(columns[name])
        case ast.UnaryOp(op=sign, operand=operand):
            return applied(sign, operand)
        case ast.BinOp(op=sign, left=left, right=right) if type(sign) in ARITHMETIC | LOGIC:
            return applied(sign, left, right)
        case ast.BoolOp(op=sign, values=operands):
            return applied(sign, *operands)
        case ast.Compare(left=left, ops=[ast.In()], comparators=[ast.List(elts=choices) | ast.Tuple(elts=choices)]):
            return functools.reduce(np.logical_or, [_value(left, columns) == each for each in of(*choices)], np.False_)
        case ast.Compare(left=left, ops=signs, comparators=rest) if all(type(sign) in COMPARISONS for sign in signs):
            values = of(left, *rest)
            tests = (COMPARISONS[type(sign)](*values[place : place + 2]) for place, sign in enumerate(signs))
            return functools.reduce(np.logical_and, tests)
        case ast.IfExp(test=test, body=body, orelse=otherwise):
            return np.where(*of(test, body, otherwise))
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(ast.Name(id="np"), name), args=arguments, keywords=[]):
            if name in EXPRESSION_FUNCTIONS and len(arguments) == EXPRESSION_FUNCTIONS[name][1]:
                given = (np.asarray(value) for value in of(*arguments))
                return EXPRESSION_FUNCTIONS[name][0](
                    *(value * 1.0 if value.dtype == bool else value for value in given)
                )
    raise ValueError(f"{ast.unparse(node)[:40]} is not allowed")
