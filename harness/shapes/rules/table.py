"""The table of built-in shape rules."""

from collections.abc import Callable, Sequence

from harness.shapes.call import Call
from harness.shapes.tensor import Tensor

Rule = Callable[[Call], Tensor | Sequence[Tensor]]

RULES: dict[tuple[str, str], Rule] = {}


def rule(standard: str = "", microsoft: str = "", nchwc: str = "", ml: str = "") -> Callable[[Rule], Rule]:
    """Register a rule for the operators named, with spaces between them, in each domain."""

    def register(function: Rule) -> Rule:
        domains = {"": standard, "com.microsoft": microsoft, "com.microsoft.nchwc": nchwc, "ai.onnx.ml": ml}
        for domain, names in domains.items():
            RULES.update({(domain, name): function for name in names.split()})
        return function

    return register


def outputs_of(result: Tensor | Sequence[Tensor]) -> Sequence[Tensor]:
    return (result,) if isinstance(result, Tensor) else result
