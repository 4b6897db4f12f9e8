import torch

from pdl1_assets.analysis.cells.detector import DetectorConfig
from pdl1_assets.analysis.cells.network import NucleusDetector
from pdl1_assets.analysis.cells.training.pruning import prune_detector


def test_pruning_redundant_channels_keeps_the_output():
    torch.manual_seed(0)
    nucleus_detector, images = (
        NucleusDetector(DetectorConfig((8, 8, 8))).fold_batch_norm(),
        torch.randn(4, 3, 64, 64),
    )
    for layer in (
        nucleus_detector.fine[0],
        nucleus_detector.fine[1],
        nucleus_detector.middle_up[1],
        nucleus_detector.fine_up,
    ):
        layer[0].weight[:2], layer[0].bias[:2] = 2 * layer[0].weight[6:], 2 * layer[0].bias[6:]
    pruned = prune_detector(nucleus_detector, DetectorConfig((6, 8, 8)), images)
    assert pruned.head.in_channels == 6
    torch.testing.assert_close(pruned(images), nucleus_detector(images), atol=1e-3, rtol=0)
