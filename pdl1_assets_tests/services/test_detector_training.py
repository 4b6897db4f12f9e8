import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from benchmarks.ihc_detection import REGIONS_PX
from pdl1_assets.analysis.blocks import use_thread_count
from pdl1_assets.analysis.cells.outlines import Nuclei, draw_labels
from pdl1_assets.analysis.cells.training import batches
from pdl1_assets.demo.synthetic_slides import generate_lymphoma_slide
from pdl1_assets.domain.errors import InputError, UsageError
from pdl1_assets.services.training import detector_datasets
from pdl1_assets.services.training.detector_datasets import TRAINING_REGIONS_PX, read_datasets
from pdl1_assets.services.training.nucleus_detector import SHIPPED_STAGES, plan_stages, train_nucleus_detector
from pdl1_assets.slides.writing import write_svs
from pdl1_assets.store.networks import load_nucleus_detector


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    torch.set_num_threads(1)
    directory = tmp_path_factory.mktemp("datasets")

    def save_image(name, pixels):
        (directory / name).parent.mkdir(exist_ok=True)
        Image.fromarray(pixels).save(directory / name)

    outlined = [
        "nuclei-tnbc/01_1",
        "nuclei-tnbc/03_1",
        "typed-consep/test_1",
        "nuclei-dsb2018/a",
        "nuclei-dsb2018/b",
    ]
    for seed, name in enumerate(outlined):
        slide = generate_lymphoma_slide(0, seed, mpp=0.25, side_um=128)
        cells = slide.cells
        radii = np.repeat(cells.radius_um[:, None], 16, axis=1)
        nuclei = Nuclei(np.column_stack([cells.x_um, cells.y_um]), radii, np.ones(len(cells)))
        save_image(f"{name}.jpg", slide.rgb)
        save_image(f"{name}.labels.png", draw_labels(nuclei, slide.rgb.shape, slide.mpp).astype(np.uint16))
    save_image("membrane-her2/core.jpg", slide.rgb)

    slide = generate_lymphoma_slide(50, seed=9, side_um=128)
    points = pd.DataFrame({"image": "a.jpg", "x_px": slide.cells.x_um * 2, "y_px": slide.cells.y_um * 2})
    tables = {
        "typed-brca-m2c/points.csv": pd.concat(
            [points.assign(split="train"), points.assign(image="b.jpg", split="test")]
        ),
        "typed-breastpathq/points.csv": points,
        "atlas-markers/images.csv": pd.DataFrame({"image": ["her2_1.jpg", "p63_1.jpg"], "mpp": 0.5}),
        "atlas-artefacts/images.csv": pd.DataFrame({"image": ["lymphnode-ck_1.jpg"], "mpp": 0.5}),
    }
    for name, table in tables.items():
        for image in table["image"].unique():
            is_acellular = image.startswith("lymphnode")
            save_image(
                f"{name.split('/')[0]}/{image}", np.full_like(slide.rgb, 240) if is_acellular else slide.rgb
            )
        table.to_csv(directory / name, index=False)
    (directory / "whole-slides").mkdir()
    for name in TRAINING_REGIONS_PX:
        write_svs(directory / "whole-slides" / f"{name}.svs", slide.rgb, slide.mpp)
    regions = {name: (source, [(0, 0, 256, 256)]) for name, (source, _) in TRAINING_REGIONS_PX.items()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(detector_datasets, "TRAINING_REGIONS_PX", regions)
        yield directory


def test_every_source_is_read_and_held_out_fields_are_not_trained_on(data_directory):
    training, held_out = read_datasets(data_directory)
    assert sorted(image.source for image in training) == sorted(
        [*SHIPPED_STAGES[-1].source_weights, "points"]
    )
    assert len(held_out) == 3
    assert not any(np.array_equal(image.rgb, field.rgb) for image in training for field in held_out)


@pytest.mark.parametrize("slide", TRAINING_REGIONS_PX)
def test_training_selection_and_report_regions_are_disjoint(slide):
    regions = [*TRAINING_REGIONS_PX[slide][1], *REGIONS_PX["selection"][slide], *REGIONS_PX["report"][slide]]
    for index, (left, top, right, bottom) in enumerate(regions):
        for other in regions[:index]:
            assert left >= other[2] or right <= other[0] or top >= other[3] or bottom <= other[1]


def test_a_short_training_finds_the_held_out_nuclei(data_directory, tmp_path):
    progress = []
    stages = plan_stages(steps=20, batch_size=4)
    figures = train_nucleus_detector(
        data_directory, tmp_path / "detector.safetensors", stages, progress.append
    )
    assert figures.f1 > 0.8
    assert progress == sorted(progress)
    assert progress[-1] == 1


def test_the_seed_determines_the_weights_of_a_training_in_stages(data_directory, tmp_path):
    heads = []
    for seed in (1, 1, 2):
        train_nucleus_detector(data_directory, tmp_path / "detector.safetensors", plan_stages(2, 3, seed))
        heads.append(
            load_nucleus_detector(tmp_path / "detector.safetensors", full_precision=True).head.weight
        )
    assert torch.equal(heads[0], heads[1])
    assert not torch.equal(heads[0], heads[2])


def test_default_options_give_the_shipped_stages():
    assert plan_stages() == list(SHIPPED_STAGES)
    assert [(stage.steps, stage.batch_size) for stage in plan_stages(1, 2)] == [(1, 2)] * len(SHIPPED_STAGES)


def test_worker_processes_build_the_same_batches_from_any_step(data_directory, monkeypatch):
    images, stage = read_datasets(data_directory)[0], plan_stages(batch_size=2)[0]
    expected = list(stage.create_batches(images, teacher=None).iterate_batches(range(16)))
    monkeypatch.setattr(batches, "get_device", lambda: torch.device("cuda"))
    with use_thread_count(3), warnings.catch_warnings(action="ignore"):
        from_workers = list(stage.create_batches(images, teacher=None).iterate_batches(range(13, 16)))
    torch.testing.assert_close(from_workers, expected[13:], rtol=0, atol=0)


def test_invalid_arguments_fail_before_any_training(data_directory, tmp_path):
    with pytest.raises(InputError, match="nuclei-tnbc holds no"):
        train_nucleus_detector(tmp_path, tmp_path / "detector.safetensors")
    with pytest.raises(UsageError, match="directory that exists"):
        train_nucleus_detector(data_directory, tmp_path / "absent" / "detector.safetensors")
    with pytest.raises(UsageError, match="at least 1"):
        plan_stages(steps=0)
