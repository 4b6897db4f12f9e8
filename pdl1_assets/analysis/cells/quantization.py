"""Derive an int8 ONNX model from a NucleusDetector, by tracing its `forward`."""

import copy
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn.functional import interpolate

from pdl1_assets.analysis.cells.int8_detector import PACKED_STAINS, Int8Model
from pdl1_assets.analysis.cells.network import NucleusDetector
from pdl1_assets.analysis.cells.training.calibration_images import generate_calibration_images
from pdl1_assets.analysis.learning.devices import use_torch_threads
from pdl1_assets.analysis.learning.int8_layers import (
    GraphBuilder,
    IntegerLayer,
    choose_scales,
    quantize_layer,
)
from pdl1_assets.analysis.learning.onnx_sessions import INPUT_NAME

# The input's extremes are black pixels on a pale slide, which would double its step size.
_INPUT_QUANTILES = (0.001, 0.999)


@use_torch_threads(1)
def quantize_detector(detector: NucleusDetector) -> Int8Model:
    """`detector` has its batch normalisation folded in. The calibration images are synthetic."""
    detector = copy.deepcopy(detector).to("cpu", torch.float32).requires_grad_(False)
    images = generate_calibration_images()
    low, high = images.transpose(0, 1).flatten(1).quantile(torch.tensor(_INPUT_QUANTILES), dim=1)
    recorder = _Recorder(traced := fx.symbolic_trace(detector))
    recorder.run(images.clamp(low[:, None, None], high[:, None, None]))
    source, *nodes, head, _ = traced.graph.nodes
    scales = {source: (high - low) / 255} | _choose_node_scales(nodes, recorder.values, traced)
    zero_points = (-low / scales[source]).round()

    builder, names = GraphBuilder(), {source: INPUT_NAME}
    for node in nodes:
        first, *others = node.all_input_nodes
        module = _get_module(traced, node)
        if isinstance(module, nn.Conv2d) and recorder.values[node].min() >= 0:
            inputs = recorder.values[first], scales[first]
            if first is source:
                layer, stride, padding = _quantize_first_layer(module, *inputs, zero_points), 1, 0
            else:
                layer = quantize_layer(module.weight, module.get_parameter("bias"), *inputs)
                stride, padding = module.stride[0], int(module.padding[0])
            names[node] = builder.add_convolution(names[first], layer, scales[node], stride, padding)
        elif node.target is interpolate and node.kwargs["scale_factor"] == 2:
            names[node] = builder.add_upsampling(names[first])
        elif node.target == "add_":
            names[node] = builder.add_sum(names[first], names[others[0]])
        elif isinstance(module, nn.ReLU | nn.Identity):
            names[node] = names[first]
        else:
            raise NotImplementedError(f"There is no int8 form of {node.format_node()}.")
    (features,) = head.all_input_nodes
    return Int8Model(
        scales[source].numpy(),
        zero_points.numpy(),
        builder.serialize(names[features]),
        (detector.head.weight.flatten(1) * scales[features]).numpy(),
        detector.head.get_parameter("bias").numpy(),
    )


class _Recorder(fx.Interpreter):
    def __init__(self, traced: fx.GraphModule) -> None:
        super().__init__(traced)
        self.values: dict[fx.Node, Tensor] = {}

    def run_node(self, n: fx.Node) -> Any:
        """Later in-place operations change the recorded value, so a convolution's includes its ReLU."""
        self.values[n] = super().run_node(n)
        return self.values[n]


def _get_module(traced: fx.GraphModule, node: fx.Node) -> nn.Module | None:
    return traced.get_submodule(str(node.target)) if node.op == "call_module" else None


def _choose_node_scales(
    nodes: list[fx.Node], values: dict[fx.Node, Tensor], traced: fx.GraphModule
) -> dict[fx.Node, Tensor]:
    """Only a convolution can change the scale, so the inputs of any other node take that of its output."""
    scales: dict[fx.Node, Tensor] = {}
    for node in reversed(nodes):
        if node not in scales:
            scales[node] = choose_scales(values[node])
        if not isinstance(_get_module(traced, node), nn.Conv2d):
            scales |= dict.fromkeys(node.all_input_nodes, scales[node])
    return scales


def _quantize_first_layer(
    module: nn.Conv2d, images: Tensor, scales: Tensor, zero_points: Tensor
) -> IntegerLayer:
    """Convert a 4 x 4 kernel with stride 2 to the 2 x 2 kernel for the output of `pack_stains`."""
    stains = torch.tensor(PACKED_STAINS)
    weight = (module.weight / stains.bincount()[:, None, None])[:, stains]
    layer = quantize_layer(weight, module.get_parameter("bias"), images[:, stains], scales[stains])
    packed = layer.weight.reshape(-1, len(stains), 2, 2, 2, 2).permute(0, 3, 5, 1, 2, 4).flatten(1, 3)
    return replace(layer, weight=packed, bias=layer.bias - layer.weight.sum((2, 3)) @ zero_points[stains])
