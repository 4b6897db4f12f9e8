"""Quantize convolutions, and assemble them into an ONNX model.

Every tensor is an unsigned byte with one scale per channel. The scales are folded into the weights.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from onnx import NodeProto, TensorProto, helper, numpy_helper
from torch import Tensor
from torch.nn.functional import unfold

from pdl1_assets.analysis.learning.onnx_sessions import INPUT_NAME, ByteArray

MAX_WEIGHT = 64
"""Without VNNI, x86 adds two products in a signed 16-bit integer, so 2 * 255 * MAX_WEIGHT must fit in one."""
_DAMPING = 0.01
_PATCH_STRIDE = 3
_MIN_RELATIVE_RANGE = 0.25
_CONTRIB = "com.microsoft"
_UNIT_SCALE = np.float32(1), np.uint8(0)
"""The scale and zero point that ONNX's quantized operators take for each tensor."""


@dataclass(frozen=True)
class IntegerLayer:
    """Filter i gives `units[i] * (weight[i] * bytes + bias[i])`. `weight` and `bias` hold integers."""

    weight: Tensor
    bias: Tensor
    units: Tensor


def choose_scales(activations: Tensor) -> Tensor:
    """Return the value of one step for each channel of non-negative (image, channel, y, x) `activations`."""
    maxima = activations.amax((0, 2, 3))
    # A channel that calibration hardly activates may be active on other images.
    return maxima.clamp(min=_MIN_RELATIVE_RANGE * float(maxima.mean()) + 1e-6) / 255


def quantize_layer(weight: Tensor, bias: Tensor, inputs: Tensor, input_scales: Tensor) -> IntegerLayer:
    """`weight` is (filter, channel, y, x), and `inputs` is a calibration batch.

    Each weight's rounding error is compensated in the weights that are still to be rounded, and in the bias
    (GPTQ: Frantar et al., 2023).
    """
    patches = unfold(inputs / input_scales[:, None, None], tuple(weight.shape[2:]), stride=_PATCH_STRIDE)
    patches = patches.transpose(1, 2).flatten(0, 1)
    covariance = torch.cov(patches.T).double()
    covariance += torch.eye(len(covariance)) * (_DAMPING * covariance.diagonal().mean() + 1e-6)
    factor = torch.linalg.cholesky(torch.linalg.inv(covariance), upper=True).float()

    exact = (weight * input_scales[:, None, None]).flatten(1)
    # The lower limit keeps the bias of a filter without weights within 32 bits.
    units = torch.maximum(exact.abs().amax(1) / MAX_WEIGHT, bias.abs() / 2**24 + 1e-12)
    exact = (exact / units[:, None]).T.contiguous()
    rounded = exact.clone()
    for index, values in enumerate(rounded):
        errors = (values - values.round().clamp(-MAX_WEIGHT, MAX_WEIGHT)) / factor[index, index]
        rounded[index:].addr_(factor[index, index:], errors, alpha=-1)
    integer_bias = bias / units + patches.mean(0) @ (exact - rounded)
    return IntegerLayer(rounded.round().T.reshape(weight.shape), integer_bias.round(), units)


@dataclass
class GraphBuilder:
    """Tensors are (image, y, x, channel). Each method returns the name of its output."""

    nodes: list[NodeProto] = field(default_factory=list)
    constants: list[TensorProto] = field(default_factory=list)

    def add_node(self, operator: str, *inputs: str | np.ndarray | np.generic, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._add_constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [f"{operator}{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def add_convolution(
        self, source: str, layer: IntegerLayer, output_scales: Tensor, stride: int = 1, padding: int = 0
    ) -> str:
        """Includes a ReLU, since the conversion to an unsigned byte clips at 0."""
        gains = (layer.units / output_scales).numpy()
        return self.add_node(
            "QLinearConv",
            *(source, *_UNIT_SCALE),
            *(layer.weight.to(torch.int8).numpy(), gains, np.zeros(len(gains), np.int8)),
            *_UNIT_SCALE,
            layer.bias.to(torch.int32).numpy(),
            domain=_CONTRIB,
            channels_last=1,
            strides=[stride] * 2,
            pads=[padding] * 4,
        )

    def add_sum(self, first: str, second: str) -> str:
        return self.add_node(
            "QLinearAdd", first, *_UNIT_SCALE, second, *_UNIT_SCALE, *_UNIT_SCALE, domain=_CONTRIB
        )

    def add_upsampling(self, source: str) -> str:
        """Repeat each pixel and then each row, which is several times as fast as the Resize operator."""
        pixels = self.add_node("Concat", source, source, axis=3)
        row = self.add_node("Reshape", pixels, np.array([0, 0, 1, -1]))
        rows = self.add_node("Concat", row, row, axis=2)
        shape = self.add_node("Mul", self.add_node("Shape", source), np.array([1, 2, 2, 1]))
        return self.add_node("Reshape", rows, shape)

    def serialize(self, output: str) -> ByteArray:
        source, result = (
            helper.make_tensor_value_info(name, TensorProto.UINT8, [None] * 4)
            for name in (INPUT_NAME, output)
        )
        graph = helper.make_graph(self.nodes, "network", [source], [result], self.constants)
        operator_sets = [helper.make_opsetid("", 17), helper.make_opsetid(_CONTRIB, 1)]
        model = helper.make_model(graph, opset_imports=operator_sets, ir_version=8)
        return np.frombuffer(model.SerializeToString(), np.uint8)

    def _add_constant(self, value: np.ndarray | np.generic) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"constant{len(self.constants)}"))
        return str(self.constants[-1].name)
