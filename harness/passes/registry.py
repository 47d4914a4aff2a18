"""Finding a pass by name, and what it promises about its result."""

import importlib
import inspect
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_args

from harness.errors import InputError, describe, suggest

Kind = Literal["exact", "one_point", "lossy", "structural"]  # From the strongest promise to the weakest.
KINDS: tuple[Kind, ...] = get_args(Kind)
PassFunction = Callable[..., Any]
_Function = TypeVar("_Function", bound=PassFunction)

BUILT_IN = (
    "compute_graph",
    "fill_weights",
    "fold_constants",
    "fuse",
    "int8",
    "qlinear",
    "remove_initializers_from_inputs",
    "strip_weights",
    "to_scan",
)


@dataclass(frozen=True)
class Pass:
    name: str
    function: PassFunction
    kind: Kind
    budget: float | None
    takes_context: bool
    is_built_in: bool = False


def declare(kind: Kind, budget: float | None = None) -> Callable[[_Function], _Function]:
    """Decorate a pass to say how its result is checked. A pass that says nothing is `exact`.

    `budget` is the relative L2 error that a `lossy` pass may cause.
    """
    if kind not in KINDS:
        raise InputError(f"there is no kind of pass {kind!r}; {suggest(str(kind), KINDS)}")
    if (kind == "lossy") != (budget is not None) or not (budget is None or 0 < budget < math.inf):
        raise InputError("a lossy pass, and no other, needs a budget above 0: declare('lossy', budget=0.01)")

    def decorate(function: _Function) -> _Function:
        vars(function).update(KIND=kind, BUDGET=budget)
        return function

    return decorate


def resolve(spec: str | PassFunction) -> Pass:
    """The pass for a built-in name, a `module:function` or a callable."""
    if isinstance(spec, str) and ":" not in spec:
        if spec not in BUILT_IN:
            raise InputError(
                f"there is no pass {spec!r}; {suggest(spec, BUILT_IN)} (or write module:function)"
            )
        module = importlib.import_module(f"harness.passes.{spec}")
        budget = getattr(module, "BUDGET", None)
        return Pass(spec, getattr(module, spec), module.KIND, budget, takes_context=True, is_built_in=True)
    function = import_object(spec) if isinstance(spec, str) else spec
    name = spec if isinstance(spec, str) else getattr(spec, "__name__", type(spec).__name__)
    if not callable(function):
        raise InputError(f"pass {name!r} is not a function")
    if name in BUILT_IN and getattr(function, "__module__", "").startswith("harness.passes."):
        return resolve(name)
    kind: Kind = getattr(function, "KIND", "exact")
    return Pass(name, function, kind, getattr(function, "BUDGET", None), _takes_context(name, function))


def import_object(spec: str) -> Any:
    module_name, _, name = (part.strip() for part in spec.partition(":"))
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        raise InputError(f"cannot import {spec!r}: {describe(error)}") from error
    if not hasattr(module, name):
        public = (each for each in vars(module) if not each.startswith("_"))
        raise InputError(f"module {module_name!r} has no {name!r}; {suggest(name, public)}")
    return getattr(module, name)


def combined_kind(passes: Iterable[Pass]) -> Kind:
    return max((each.kind for each in passes), key=KINDS.index, default="exact")


def combined_budget(passes: Iterable[Pass]) -> float | None:
    """Errors add up at worst."""
    return sum(each.budget or 0 for each in passes) or None


def _takes_context(name: str, function: PassFunction) -> bool:
    signature = inspect.signature(function)
    # `def scale(model, factor=2)` has a setting there, not a place for the context.
    has_setting = any(_is_setting(each) for each in list(signature.parameters.values())[1:2])
    for count in (1,) if has_setting else (2, 1):
        try:
            signature.bind(*[None] * count)
        except TypeError:
            continue
        return count == 2
    raise InputError(f"pass {name!r} must take (model) or (model, context), not {signature}")


def _is_setting(parameter: inspect.Parameter) -> bool:
    is_context = parameter.name in ("context", "ctx") or "PassContext" in str(parameter.annotation)
    return parameter.default is not inspect.Parameter.empty and not is_context
