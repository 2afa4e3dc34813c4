"""Finds the array indexes in a portable kernel, and evaluates those that are integer arithmetic."""

import ast
import operator
import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

_CAST = r"\(\s*(?:(?:unsigned|u?int|u?long|u?int\d+_t|size_t)\s*)+\)"
_OPERATORS: dict[type[ast.AST], Callable[..., int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.USub: operator.neg,
    ast.Mult: operator.mul,
    ast.Div: lambda a, b: a // b if a * b >= 0 else -(-a // b),
    ast.Mod: lambda a, b: a % abs(b) if a >= 0 else -(-a % abs(b)),
    ast.LShift: lambda a, b: a << (b & 63),
    ast.RShift: lambda a, b: a >> (b & 63),
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
MAX_INDEX_LENGTH = 1000  # characters of an index after its variables are substituted


class UnknownValueError(Exception):
    """The value cannot be worked out from the kernel's source."""


class Subscript(NamedTuple):
    name: str
    text: str
    position: ast.expr | None
    grows_with_i: bool


@lru_cache(256)
def subscripts_of(body: str, parameters: tuple[str, ...]) -> list[Subscript]:
    body = re.sub(rf"(?s)/\*.*?\*/|//[^\n]*|{_CAST}", " ", body)
    body = " ".join(re.sub(r"\b(\d+)[uUlL]+\b", r"\1", body).split())
    found = []
    for use in re.finditer(r"(?<![\w.])(?<!->)(\w+) ?\[", body):
        text = _text_until(body, use.end(), "]")
        index = _substituted(text, body, use.start(), parameters)
        outer, count = index, 1
        while count:
            outer, count = re.subn(r"\[[^][]*\]", "", outer)
        grows = bool(re.search(r"\bi\b", outer)) and not re.search(r"[%&?]|\w ?\(", outer)
        found.append(Subscript(use[1], f"{use[1]}[{text}]", _parsed(index), grows))
    return found


def _text_until(body: str, start: int, ends: str) -> str:
    depth = 0
    for at in range(start, len(body)):
        if depth == 0 and body[at] in ends:
            return body[start:at].strip()
        depth += (body[at] in "([{") - (body[at] in ")]}")
    return ""


def _substituted(text: str, body: str, place: int, parameters: tuple[str, ...]) -> str:
    """Substitutes each variable that is assigned once, and a loop variable's first value."""

    def value_of(word: re.Match[str]) -> str:
        name = word[0]
        change = (
            rf"\b{name} ?(?:(?:[-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--)|(?:\+\+|--|[(,=] ?&) ?{name}\b"
        )
        changes = list(re.finditer(change, body))
        earlier = [each for each in changes if each.start() < place and each[0][-1] == "="]
        if name == "position" and not changes and name not in parameters:
            return "i"  # the two are equal in a launch
        if not changes or name == "i":
            return name
        if name in parameters or not earlier or not re.fullmatch(r"\w+ ?=", earlier[-1][0]):
            return "_"
        start, end = earlier[-1].span()
        is_loop = re.search(r"\bfor ?\([\w ]+$", body[:start]) and re.match(
            r"[^;]*;(?:(?!\+\+|--)[^;])*;", body[end:]
        )
        if len(changes) > 1 and not is_loop:
            return "_"
        value = _substituted(_text_until(body, end, ",;)"), body, start, parameters)
        return f"({value})" if len(value) < MAX_INDEX_LENGTH else "_"

    text = re.sub(r"\b[A-Za-z_]\w*\b(?! ?[\[(])", value_of, text)
    return re.sub(r"^([^?:]+)\?([^?:]+):([^?:]+)$", r"(\2) if (\1) else (\3)", text)


def _parsed(text: str) -> ast.expr | None:
    if "++" in text or "--" in text:
        return None
    try:
        index = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError):
        return None
    # An index that is only another array's element is the same wherever the shard starts.
    return ast.Constant(0) if isinstance(index, ast.Subscript) else index


def evaluate(node: ast.expr | None, values: dict[str, int]) -> int:
    def apply(operation: ast.AST, *operands: ast.expr) -> int:
        try:
            return _OPERATORS[type(operation)](*(evaluate(each, values) for each in operands))
        except (KeyError, ZeroDivisionError):
            raise UnknownValueError from None

    match node:
        case ast.Constant(int(number)):
            return number
        case ast.Name(name) if name in values:
            return values[name]
        case ast.UnaryOp(operation, operand):
            return apply(operation, operand)
        case ast.BinOp(left, operation, right) | ast.Compare(left, [operation], [right]):
            return apply(operation, left, right)
        case ast.IfExp(condition, one, other):
            return evaluate(one if evaluate(condition, values) else other, values)
        case ast.Call(ast.Name("min" | "max" as name), [one, other]):
            return (min if name == "min" else max)(evaluate(one, values), evaluate(other, values))
    raise UnknownValueError
