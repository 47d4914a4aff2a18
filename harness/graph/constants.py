"""Which values of a graph are fixed."""

import onnx_ir as ir

# Up to this IR version every initializer had to be listed as an input too.
LAST_IR_WITH_LISTED_INITIALIZERS = 3


def is_overridable(value: ir.Value, model: ir.Model) -> bool:
    """Whether `value` is an initializer that a caller may replace."""
    return (
        value.is_graph_input()
        and value.is_initializer()
        and model.ir_version > LAST_IR_WITH_LISTED_INITIALIZERS
    )


def constant_tensor(value: ir.Value | None, model: ir.Model) -> ir.TensorProtocol | None:
    """The tensor that `value` always holds, if any. Reads no data."""
    if value is None:
        return None
    producer = value.producer()
    if producer is None:
        return None if is_overridable(value, model) else value.const_value
    if producer.op_type != "Constant" or producer.domain:
        return None
    if any(each.is_ref() or each.name == "sparse_value" for each in producer.attributes.values()):
        return None
    if (stored := producer.attributes.get("value")) is not None:
        return stored.as_tensor()  # get_const_tensor would rename it, and clones share their tensors.
    return ir.convenience.get_const_tensor(value)
