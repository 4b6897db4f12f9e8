"""Run the detector on a GPU, in batches of the blocks that several threads submit."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pdl1_assets.analysis.cells.detector import MAP_STRIDE, DetectorMaps
from pdl1_assets.analysis.cells.network import NucleusDetector, build_stain_tensor, wrap_maps
from pdl1_assets.domain.arrays import FloatArray, RgbArray

MAX_BATCH_SIZE = 4
_MAX_BATCH_PIXELS = 8_000_000
# cuDNN plans each new shape on each thread, which takes longer than running it. A full block is 3 steps.
_SIDE_STEP_PX = 448


@dataclass(eq=False)
class _Request:
    image: Tensor
    maps: DetectorMaps | None = None

    @property
    def padded_shape(self) -> list[int]:
        return [side + -side % _SIDE_STEP_PX for side in self.image.shape[2:]]


class BatchedDetector:
    """One thread feeds the device, while the others read, prepare and measure their blocks.

    A batch's shape depends only on the image's, so the result does not depend on the threads' timing.
    """

    def __init__(self, network: NucleusDetector) -> None:
        self.config, self._network = network.config, network
        self._device = network.head.weight.device
        self._executor = ThreadPoolExecutor(1, "detector")
        self._pending: list[_Request] = []

    def predict_maps(self, rgb: RgbArray, stain_tables: FloatArray) -> DetectorMaps:
        image = build_stain_tensor(rgb, stain_tables)
        self._pending.append(
            request := _Request(image.pin_memory() if self._device.type == "cuda" else image)
        )
        return self._executor.submit(self._get_maps, request).result()

    def _get_maps(self, request: _Request) -> DetectorMaps:
        """Unless an earlier batch included `request`, run it with the pending requests of its shape."""
        if request.maps is None:
            height, width = request.padded_shape
            size = min(MAX_BATCH_SIZE, max(1, _MAX_BATCH_PIXELS // (height * width)))
            others = [
                each
                for each in self._pending.copy()
                if each is not request and each.padded_shape == [height, width]
            ]
            requests = [request, *others][:size]
            for each in requests:
                if each in self._pending:
                    self._pending.remove(each)
            self._run_batch(requests, (size, height, width))
        assert request.maps is not None
        return request.maps

    @torch.inference_mode()
    def _run_batch(self, requests: list[_Request], shape: tuple[int, int, int]) -> None:
        batch = torch.zeros((*shape, 3), device=self._device).permute(0, 3, 1, 2)
        sizes = [request.image.shape[2:] for request in requests]
        for padded, request, (height, width) in zip(batch, requests, sizes, strict=False):
            padded[:, :height, :width] = request.image[0].to(self._device, non_blocking=True)

        def clear_padding(_: nn.Module, inputs: tuple[Tensor]) -> None:
            """Give each convolution the border of zeros that it would add to the unpadded image."""
            stride = batch.shape[2] // inputs[0].shape[2]
            for features, (height, width) in zip(inputs[0], sizes, strict=False):
                features[:, height // stride :][:, :1] = features[:, :, width // stride :][:, :, :1] = 0

        hooks = [
            layer.register_forward_pre_hook(clear_padding)
            for layer in self._network.modules()
            if isinstance(layer, nn.Conv2d) and layer.padding != (0, 0)
        ]
        try:
            outputs = self._network(batch)
        finally:
            for hook in hooks:
                hook.remove()
        for maps, request, (height, width) in zip(outputs, requests, sizes, strict=False):
            request.maps = wrap_maps(maps[:, : height // MAP_STRIDE, : width // MAP_STRIDE])
