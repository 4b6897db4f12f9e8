"""The paper's comparison for stage 3: Segment Anything, prompted with one point for each nucleus."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from pdl1_assets.analysis.cells.published.masks import MASK_PX, get_mask_corner
from pdl1_assets.analysis.learning.devices import move_to_model_device
from pdl1_assets.analysis.learning.patches import crop_patch
from pdl1_assets.domain.arrays import BoolArray, FloatArray, RgbArray

if TYPE_CHECKING:
    from transformers import SamModel

_VIEW_PX = 512
_CORE_PX = _VIEW_PX - MASK_PX
_POINT_BATCH_SIZE = 16
_MAX_NUCLEUS_AREA_PX = 4000
_IMAGENET_MEAN, _IMAGENET_DEVIATION = 255 * np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])


@dataclass(frozen=True)
class Sam:
    model: "SamModel"

    def predict_masks(self, rgb: RgbArray, points_px: FloatArray) -> Iterator[tuple[int, BoolArray]]:
        """Each view is encoded once, for all the points in its core."""
        corners = (points_px // _CORE_PX).astype(int) * _CORE_PX - MASK_PX // 2
        for corner in np.unique(corners, axis=0):
            encoded = self._encode_view(crop_patch(rgb, corner[1], corner[0], _VIEW_PX, fill_value=255))
            indices = np.flatnonzero((corners == corner).all(axis=1))
            for batch_indices in np.split(indices, range(_POINT_BATCH_SIZE, len(indices), _POINT_BATCH_SIZE)):
                points = points_px[batch_indices] - corner
                for index, point, mask in zip(
                    batch_indices, points, self._decode_masks(encoded, points), strict=True
                ):
                    yield int(index), crop_patch(mask, *get_mask_corner(point), MASK_PX)

    @property
    def _side(self) -> int:
        return cast(int, self.model.vision_encoder.image_size)

    @torch.inference_mode()
    def _encode_view(self, view: RgbArray) -> Tensor:
        image = (cv2.resize(view, (self._side, self._side)) - _IMAGENET_MEAN) / _IMAGENET_DEVIATION
        batch = move_to_model_device(self.model, torch.from_numpy(image)).permute(2, 0, 1)[None]
        encoded: Tensor = self.model.get_image_embeddings(batch)
        return encoded

    @torch.inference_mode()
    def _decode_masks(self, encoded: Tensor, points_px: FloatArray) -> BoolArray:
        """A point prompt is ambiguous, so select the nucleus-sized mask with the highest predicted IoU."""
        prompts = torch.from_numpy(points_px * self._side / _VIEW_PX).float().to(encoded.device)
        output = self.model(image_embeddings=encoded, input_points=prompts[None, :, None])
        logits, iou_scores = output.pred_masks[0].float(), output.iou_scores[0].float()
        fits = (logits > 0).float().mean((2, 3)) * _VIEW_PX**2 <= _MAX_NUCLEUS_AREA_PX
        best = torch.arange(len(logits)), iou_scores.where(fits, -torch.inf).argmax(dim=1)
        inside = interpolate(logits[best][:, None], _VIEW_PX, mode="bilinear")[:, 0] > 0
        return np.asarray((inside & fits[best][:, None, None]).cpu().numpy())
