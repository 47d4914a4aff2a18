"""Models exported from transformers checkpoints. These need the `export` extra."""

import io
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir

OPSET = 17


def image_classifier(base: Path) -> onnx.ModelProto:
    """A convolutional classifier with its BatchNorms unfolded, and any batch, height and width."""
    import torch
    import transformers

    network = transformers.AutoModelForImageClassification.from_pretrained(base.parent)
    return _traced(
        network,
        {"pixel_values": torch.zeros(2, 3, 224, 224)},
        {"pixel_values": {0: "batch", 2: "h", 3: "w"}, "logits": {0: "batch"}},
        "logits",
        fold=False,
    )


def text_encoder(base: Path) -> onnx.ModelProto:
    """A BERT-like encoder, from tokens to the last hidden state."""
    import torch
    import transformers

    network = transformers.AutoModel.from_pretrained(base.parent, attn_implementation="eager")
    names = ["input_ids", "attention_mask", "token_type_ids"]
    examples = {name: torch.ones(2, 16, dtype=torch.int64) for name in names}
    # With padding in the example, the trace cannot take a short cut that ignores the mask.
    examples["attention_mask"][1, 8:] = 0
    axes = {name: {0: "batch", 1: "seq"} for name in [*names, "last_hidden_state"]}
    return _traced(network, examples, axes, "last_hidden_state", fold=True)


def language_model(base: Path) -> ir.Model:
    """A GPT-like decoder with no key-value cache, from tokens to logits."""
    import torch
    import transformers

    network = transformers.AutoModelForCausalLM.from_pretrained(base.parent, attn_implementation="eager")
    network.config.use_cache = False
    names = ["input_ids", "attention_mask"]
    # Tracing fails on these models, so this is the one builder that uses dynamo.
    program = torch.onnx.export(
        _with_one_output(network, names, "logits"),
        tuple(torch.ones(2, 16, dtype=torch.int64) for _ in names),
        input_names=names,
        output_names=["logits"],
        dynamic_shapes={"tensors": tuple({0: "batch", 1: "seq"} for _ in names)},
        opset_version=18,
        dynamo=True,
        verbose=False,
    )
    model: ir.Model = program.model
    # Stack traces in the metadata would put this machine's paths in the model's bytes.
    for node in model.graph.all_nodes():
        node.metadata_props.clear()
    model.graph.metadata_props.clear()
    return model


def _traced(
    network: Any, examples: dict[str, Any], axes: dict[str, dict[int, str]], output: str, *, fold: bool
) -> onnx.ModelProto:
    import torch

    written = io.BytesIO()
    torch.onnx.export(
        _with_one_output(network, list(examples), output),
        tuple(examples.values()),
        written,
        input_names=list(examples),
        output_names=[output],
        dynamic_axes=axes,
        do_constant_folding=fold,
        opset_version=OPSET,
        dynamo=False,
    )
    return onnx.load_model_from_string(written.getvalue())


def _with_one_output(network: Any, names: list[str], output: str) -> Any:
    """`network` as a function from positional tensors to one tensor, which is what the exporters want."""
    import torch

    class Wrapper(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, *tensors: Any) -> Any:
            return self.network(**dict(zip(names, tensors, strict=True)))[output]

    return Wrapper().eval()
