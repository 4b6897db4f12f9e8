"""Remove channels from the detector's finest level, where a channel costs the most."""

import copy
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from pdl1_assets.analysis.cells.detector import DetectorConfig
from pdl1_assets.analysis.cells.network import NucleusDetector

_PIXEL_STEP = 5


def prune_detector(
    nucleus_detector: NucleusDetector, config: DetectorConfig, images: Tensor
) -> NucleusDetector:
    """Return a copy of a folded `detector` with `config.widths[0]` fine channels and the same other widths.

    A removed channel is replaced by its least-squares estimate from the kept ones on (n, 3, y, x) `images`.
    """
    nucleus_detector = copy.deepcopy(nucleus_detector)

    def get_convolutions(*names: str) -> list[nn.Conv2d]:
        return [cast(nn.Conv2d, nucleus_detector.get_submodule(name)) for name in names]

    # Each pair is the layers that write a set of channels, and the layers that read it.
    connections = [
        (get_convolutions("fine.0.0"), get_convolutions("fine.1.0")),
        (get_convolutions("fine.1.0", "middle_up.1.0"), get_convolutions("middle.0.0", "fine_up.0")),
        (get_convolutions("fine_up.0"), get_convolutions("head")),
    ]
    activations: dict[nn.Module, Tensor] = {}

    def record_input(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        activations[layer] = inputs[0].movedim(1, -1).flatten(0, 2)[::_PIXEL_STEP].double()

    for _, readers in connections:
        for reader in readers:
            reader.register_forward_pre_hook(record_input)
    nucleus_detector(images)
    for writers, readers in connections:
        kept = _prune_inputs(readers, [activations[reader] for reader in readers], config.widths[0])
        for parameter in (parameter for writer in writers for parameter in writer.parameters()):
            parameter.data = parameter.data[kept]
    pruned = NucleusDetector(config).fold_batch_norm()
    pruned.load_state_dict(nucleus_detector.state_dict())
    return pruned


def _prune_inputs(readers: Sequence[nn.Conv2d], activations: Sequence[Tensor], width: int) -> list[int]:
    """Greedily drop the channel that changes the outputs least. `activations` are (pixel, channel)."""
    kept = list(range(readers[0].in_channels))
    covariances = [torch.cov(values.T) + 1e-6 * torch.eye(len(kept)) for values in activations]
    kernels = [reader.weight.double().transpose(0, 1).flatten(1) for reader in readers]
    grams = [kernel @ kernel.T for kernel in kernels]

    def regress_channels(covariance: Tensor, channels: list[int]) -> Tensor:
        return cast(Tensor, torch.linalg.solve(covariance[channels][:, channels], covariance[channels]))

    def compute_removal_error(removed: int) -> float:
        channels = [channel for channel in kept if channel != removed]
        residuals = [each - each[:, channels] @ regress_channels(each, channels) for each in covariances]
        return sum(
            float((residual * gram).sum() / (covariance * gram).sum())
            for residual, covariance, gram in zip(residuals, covariances, grams, strict=True)
        )

    while len(kept) > width:
        kept.remove(min(kept, key=compute_removal_error))
    for reader, values, covariance in zip(readers, activations, covariances, strict=True):
        coefficients, mean = regress_channels(covariance, kept), values.mean(dim=0)
        assert reader.bias is not None
        reader.bias.data += torch.einsum(
            "oihw,i->o", reader.weight, (mean - mean[kept] @ coefficients).float()
        )
        reader.weight.data = torch.einsum("oihw,ki->okhw", reader.weight, coefficients.float())
    return kept
