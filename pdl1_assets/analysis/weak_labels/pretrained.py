"""A network from timm as another source of tile embeddings."""

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate


class PretrainedEncoder(nn.Module):
    """From 8-bit tiles to pooled features. A tile is enlarged only for a network that takes one size."""

    def __init__(self, name: str, *, with_weights: bool) -> None:
        super().__init__()
        self.body = timm.create_model(name.removeprefix("timm/"), pretrained=with_weights, num_classes=0)
        pretrained_config = vars(self.body)["pretrained_cfg"]
        self.size = pretrained_config["input_size"][1:] if pretrained_config.get("fixed_input_size") else None
        self.mean, self.deviation = (
            255 * torch.tensor(pretrained_config[key])[:, None, None] for key in ("mean", "std")
        )

    def forward(self, tiles: Tensor) -> Tensor:
        image = (tiles.permute(0, 3, 1, 2) - self.mean.to(tiles.device)) / self.deviation.to(tiles.device)
        if self.size:
            image = interpolate(image, self.size, mode="bilinear")
        features: Tensor = self.body(image.to(next(self.body.parameters()).dtype))
        return features.float()
