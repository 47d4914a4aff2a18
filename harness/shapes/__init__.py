"""Exact symbolic shapes.

`shape_engine(model, ranges, inputs)` gives an `Engine`:

    engine.at(point)              name -> sizes, for the main graph; None where a dim or rank is unknown
    engine.sweep(points)          the same for arrays of points
    engine.tensors                name -> Tensor, for the main graph
    engine[value]                 the Tensor of an ir.Value, in the main graph or a subgraph
    engine.evaluate(dim, point)   an int, or None if the dim is unknown; checks nothing
    engine.check(point)           the complete point, or InputError if it is out of range or breaks a demand
    engine.values_at(name, point) a small tensor's contents as an array, or None
    engine.case(point)            itself or, if a rank depends on the point, the engine that knows it there
    engine.ranges, .demands, .unknowns, .blockers, .model, .root (a Scope), .save(path)

A `Tensor` has `.dtype` (None if unknown), `.dims` (None if the rank is unknown), `.size` and, if it is small
and fixed by the input shapes alone, `.values` (flat). A dim is an `int` or an `Expr`, never None: what cannot
be known is a symbol of its own, listed in `engine.unknowns`. Ask `algebra.is_known(dim)`.

A `Scope` is one graph as one node runs it. `scope[value]` is a Tensor, `scope.call(node)` a `Call` (the
node's input Tensors, and its attributes with those of a function's caller put in), and `scope.bodies[node]`
the scopes that the node runs: then and else for If, one for Loop, Scan, SequenceMap or a function call.
`scope.runs` is how often a scope runs each time its node does: the trip count, or 0 or 1 for a branch.
Dims that change from trip to trip are written in the symbol `scope.iteration`.

`harness.shapes.algebra` has the arithmetic: `+ - * // %` on dims, `product`, `minimum`, `maximum`, `choice`,
`bounds`, `bounds_within`, `provably_equal`, `provably_at_most`, `evaluate`, `substitute` and `symbols`.

`@operator(...)` registers a custom operator, and `custom_cost(call)` gives its cost.
"""

from harness.shapes.algebra import Dim, Expr
from harness.shapes.building import shape_engine
from harness.shapes.call import Call, ShapeError
from harness.shapes.custom import Cost, custom_cost, operator
from harness.shapes.engine import Engine
from harness.shapes.engine_file import load_engine
from harness.shapes.scope import Scope
from harness.shapes.tensor import Tensor

__all__ = [
    "Call",
    "Cost",
    "Dim",
    "Engine",
    "Expr",
    "Scope",
    "ShapeError",
    "Tensor",
    "custom_cost",
    "load_engine",
    "operator",
    "shape_engine",
]
