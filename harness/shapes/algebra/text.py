"""Writing expressions for people to read, in Python's notation."""

from typing import Any

from harness.shapes.algebra.expr import Expr, Terms, parts

# Shared parts can make the text exponentially longer than the expression.
_LONGEST = 2000
_DEEPEST = 150
_REAL_SIGNS = {"real_add": "+", "real_subtract": "-", "real_multiply": "*", "real_divide": "/"}
_COMPARISONS = {"not_negative": (">=", "<="), "is_zero": ("==", "==")}


def formula(expr: Expr) -> str:
    if expr.depth > _DEEPEST:
        return "..."
    texts: dict[Any, str] = {}
    for part in parts([expr]):
        text = _write(part, texts)
        texts[part] = text if len(text) <= _LONGEST else "..."
    return texts[expr]


def _write(part: Expr, texts: dict[Any, str]) -> str:
    if part.op == "symbol":
        name: str = part.args[0]
        return name if name.replace(".", "_").replace("#", "_").isidentifier() else f"`{name}`"
    if part.op == "sum":
        return _sum(part.terms, texts)
    if part.op in _COMPARISONS:
        return _comparison(part.args[0].terms, *_COMPARISONS[part.op], texts)
    if part.op in ("floor_divide", "multiply"):
        return (" // " if part.op == "floor_divide" else "*").join(_operand(arg, texts) for arg in part.args)
    args = [texts.get(arg) or repr(arg) for arg in part.args]
    if part.op == "choice":
        return f"({args[1]} if {args[0]} else {args[2]})"
    if part.op.startswith("real_"):
        return f"float{args[0]}({_real(part, args[1:], texts)})"
    if _is_logic(part):
        return "(" + (" and " if part.op == "min" else " or ").join(sorted(args)) + ")"
    return f"{part.op}({', '.join(sorted(args, key=lambda text: (text.lstrip('-').isdigit(), text)))})"


def _is_logic(part: Expr) -> bool:
    return part.op in ("min", "max") and all(
        isinstance(arg, Expr) and (arg.low, arg.high) == (0, 1) for arg in part.args
    )


def _real(part: Expr, args: list[str], texts: dict[Any, str]) -> str:
    if part.op in _REAL_SIGNS:
        return f" {_REAL_SIGNS[part.op]} ".join(_operand(arg, texts) for arg in part.args[1:])
    return args[0] if part.op == "real_cast" else f"{part.op.removeprefix('real_')}({', '.join(args)})"


def _operand(value: Any, texts: dict[Any, str]) -> str:
    if not isinstance(value, Expr):
        return f"{value:.9g}" if isinstance(value, float) else str(value)
    loose = value.op in ("sum", "floor_divide", "multiply", *_COMPARISONS)
    return f"({texts[value]})" if loose else texts[value]


def _sum(terms: Terms, texts: dict[Any, str]) -> str:
    written = []
    for monomial, factor in terms.items():
        if factor == 1 and len(monomial) == 1 and monomial[0].op == "floor_divide":
            factors = [texts[monomial[0]]]
        else:
            factors = sorted(_operand(each, texts) for each in monomial)
        number = [str(abs(factor))] if abs(factor) != 1 or not monomial else []
        written.append((factor < 0, not monomial, factors, "*".join(number + factors)))
    text = "".join(f" {'-' if negative else '+'} {term}" for negative, _, _, term in sorted(written))
    return "0" if not text else text[3:] if text[1] == "+" else f"-{text[3:]}"


def _comparison(terms: Terms, sign: str, mirrored: str, texts: dict[Any, str]) -> str:
    left = {monomial: factor for monomial, factor in terms.items() if factor > 0}
    right = {monomial: -factor for monomial, factor in terms.items() if factor < 0}
    if not any(left):
        left, right, sign = right, left, mirrored
    return f"{_sum(left, texts)} {sign} {_sum(right, texts)}"
