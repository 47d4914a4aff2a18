"""ResNets with seeded weights and their BatchNorms unfolded."""

from typing import Literal

import onnx_ir as ir
from pydantic import PositiveInt

from harness.zoo.builders.writing import GraphWriter, near_one, normal

_BLOCKS_BY_DEPTH = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3)}
_FIRST_WITH_BOTTLENECKS = 50
_STEM_CHANNELS = 64
# For a branch's last convolution: at full size, every block would double the variance.
_BRANCH_GAIN = 0.3

_Layer = tuple[int, int, int]  # Output channels, kernel size, stride.


def resnet(
    depth: Literal[18, 34, 50, 101] = 50,
    preactivation: bool = False,
    classes: PositiveInt = 1000,
    seed: int = 0,
) -> ir.Model:
    """From `image` of [batch, 3, h, w] to `logits`. `preactivation` gives ResNet v2."""
    net = _Network(f"resnet{depth}", "image", ["batch", 3, "h", "w"], seed)
    value = net.activated("stem", net.conv("stem", net.input, 3, (_STEM_CHANNELS, 7, 2)), _STEM_CHANNELS)
    value = net.add("MaxPool", "stem.pool", [value], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    channels = _STEM_CHANNELS
    block = net.preactivated_block if preactivation else net.block
    for stage, blocks in enumerate(_BLOCKS_BY_DEPTH[depth]):
        width = _STEM_CHANNELS * 2**stage
        for index in range(blocks):
            stride = 2 if stage and not index else 1
            layers = [(width, 3, stride), (width, 3, 1)]
            if depth >= _FIRST_WITH_BOTTLENECKS:
                layers = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            projection = (layers[-1][0], 1, stride) if stride > 1 or channels != layers[-1][0] else None
            value = block(f"stage{stage}.block{index}", value, channels, layers, projection)
            channels = layers[-1][0]
    if preactivation:
        value = net.activated("head", value, channels)
    value = net.add("Flatten", "head.flat", [net.add("GlobalAveragePool", "head.pool", [value])])
    weights = [normal(net.rng, (classes, channels), channels**-0.5), normal(net.rng, (classes,), 0.1)]
    return net.finish(
        net.add("Gemm", "head.linear", [value, *weights], transB=1), "logits", ["batch", classes]
    )


class _Network(GraphWriter):
    def conv(self, name: str, value: ir.Value, channels: int, layer: _Layer, gain: float = 1.0) -> ir.Value:
        width, kernel, stride = layer
        weight = normal(self.rng, (width, channels, kernel, kernel), gain * (2 / channels) ** 0.5 / kernel)
        attributes = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [kernel // 2] * 4}
        return self.add("Conv", f"{name}.conv", [value, weight], **attributes)

    def norm(self, name: str, value: ir.Value, channels: int) -> ir.Value:
        scale, variance = near_one(self.rng, (2, channels))
        bias, mean = normal(self.rng, (2, channels), 0.1)
        return self.add("BatchNormalization", f"{name}.norm", [value, scale, bias, mean, variance])

    def activated(self, name: str, value: ir.Value, channels: int) -> ir.Value:
        return self.add("Relu", f"{name}.relu", [self.norm(name, value, channels)])

    def branch(self, name: str, value: ir.Value, channels: int, layers: list[_Layer]) -> ir.Value:
        """Convolutions with a BatchNorm and a Relu between each two."""
        for index, layer in enumerate(layers[:-1]):
            step = f"{name}.{index}"
            value, channels = (
                self.activated(step, self.conv(step, value, channels, layer), layer[0]),
                layer[0],
            )
        return self.conv(f"{name}.last", value, channels, layers[-1], _BRANCH_GAIN)

    def block(
        self, name: str, value: ir.Value, channels: int, layers: list[_Layer], projection: _Layer | None
    ) -> ir.Value:
        width = layers[-1][0]
        branch = self.norm(f"{name}.last", self.branch(name, value, channels, layers), width)
        if projection:
            value = self.norm(f"{name}.skip", self.conv(f"{name}.skip", value, channels, projection), width)
        return self.add("Relu", f"{name}.relu", [self.add("Add", f"{name}.sum", [branch, value])])

    def preactivated_block(
        self, name: str, value: ir.Value, channels: int, layers: list[_Layer], projection: _Layer | None
    ) -> ir.Value:
        activated = self.activated(f"{name}.first", value, channels)
        branch = self.branch(name, activated, channels, layers)
        if projection:
            value = self.conv(f"{name}.skip", activated, channels, projection)
        return self.add("Add", f"{name}.sum", [branch, value])
