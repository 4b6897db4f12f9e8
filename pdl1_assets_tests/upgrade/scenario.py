"""Populate a deployment of release 0.1.0. All slides are synthetic.

write_archive.py runs this file against that release's packages, so its imports use that release's names.
"""

import json
from pathlib import Path
from unittest.mock import patch

import numpy as np
import requests
import safetensors.torch
import shapely
import torch
from PIL import Image
from snapshot import (
    ORIGINAL_ROOT,
    PAINTED_IC,
    PAINTED_TPS,
    download_images,
    get_slide_ids,
    read_views,
    run_command,
    write_exports,
)

from pdl1_assets.db.connection import stop_embedded
from pdl1_assets.demo.painting import paint_breast, paint_lymphoma
from pdl1_assets.reports.previews import as_jpeg
from pdl1_assets_tests.batches import stained
from pdl1_assets_tests.browser import viewer
from pdl1_assets_tests.lab import Lab
from pdl1_assets_tests.sections import lit


class ReleasedDeployment(Lab):
    """The released `Lab`, with the current names of the methods that snapshot.py calls."""

    run_cli = Lab.pdl1
    query_rows = Lab.sql


deployment = ReleasedDeployment(Path(ORIGINAL_ROOT))
SCANS = deployment.folder / "scans"
AUTHOR = ("--by", "Ana Müller", "--reason", "Reviewed the slide.")
STUDY_DAB = {f"study-{index}": index % 2 * (0.6 + index / 50) for index in range(10)}
OTHER_DAB = {"tonsil": 0.8, "weak-tonsil": 0.3, "failed-batch": 0.7, "first-scan": 0.9, "rescan": 0.95}
MANIFEST = """\
file,patient,batch,control
breast,P1,B1,
tonsil,,B1,positive
weak-tonsil,,B2,positive
failed-batch,P2,B2,
first-scan,P3,B1,
rescan,P3,B1,
node,P4,,
awaited,P5,B1,
"""
EXPERIMENT = """\
assay = "sp142-breast"
artefacts = ["included"]
leave_out = ["breast", "rescan"]
split.test_share = 0.3
autoencoder = { epochs = 1, batch_size = 32 }
clusters.count = 4
tuning = { folds = 2, trees = 4 }
"""


def run_pdl1(*arguments):
    return run_command(deployment, *arguments, exit_statuses=(0, 3))


def write_file(name, text):
    (path := deployment.folder / name).write_text(text)
    return path


def shrink_previews():
    """Full-size previews of the flat slides, and Dagster's copies of them, would double the archive."""
    return patch("pdl1_assets.workflows.steps.as_jpeg", lambda rgb: as_jpeg(rgb[::8, ::8].copy()))


def round_encoder_weights():
    """Weights are stored as float32 as usual, but with few significant bits, so that they compress."""
    save = safetensors.torch.save

    def save_rounded(tensors, metadata=None):
        rounded = {
            name: t.to(torch.float8_e5m2).to(t.dtype) if t.ndim > 1 else t for name, t in tensors.items()
        }
        return save(rounded, metadata)

    return patch("safetensors.torch.save", save_rounded)


def release_cell_network():
    (directory := deployment.folder / "points").mkdir()
    for index in range(3):
        field = paint_lymphoma(30, seed=index, side_um=160)
        Image.fromarray(field.rgb).save(directory / f"patient{index}_field.png")
        points_px = np.column_stack([field.cells.x_um, field.cells.y_um]) / field.mpp
        shapes = [{"shape_type": "point", "points": [point]} for point in points_px.tolist()]
        (directory / f"patient{index}_field.json").write_text(json.dumps({"shapes": shapes}))
    output = run_pdl1("train", "fine-tune", directory, "--assay", "small-dlbcl", "--mpp", 0.5, "--epochs", 1)
    run_pdl1("release", "promote", output.split()[-1], *AUTHOR)


def score_slides():
    """Two slides are realistic. The others are flat, so that they compress well."""
    deployment.scan("breast", paint_breast(PAINTED_IC, seed=1, side_um=448))
    deployment.scan("node", paint_lymphoma(PAINTED_TPS, seed=5, side_um=320))
    for index, (name, dab_density) in enumerate((STUDY_DAB | OTHER_DAB).items()):
        Image.fromarray(lit(stained(dab_density, (320, 320 + index)))).save(SCANS / f"{name}.png")
    (SCANS / "unreadable.png").write_text("not an image")
    study_rows = "".join(f"{name},{name},B1,\n" for name in STUDY_DAB)
    run_pdl1("manifest", "import", write_file("manifest.csv", MANIFEST + study_rows))
    run_pdl1("score", SCANS / "node.svs", "--assay", "small-dlbcl")
    run_pdl1("score", SCANS / "tonsil.png", "--assay", "sp142-breast", "--mpp", 1)
    run_pdl1("qc", "baseline", "tonsil", *AUTHOR)
    breast_scans = [path for path in sorted(SCANS.iterdir()) if path.stem not in ("node", "tonsil", "breast")]
    run_pdl1("score", SCANS / "breast.svs", "--assay", "sp142-breast")
    with shrink_previews():
        run_pdl1("score", *breast_scans, "--assay", "sp142-breast", "--mpp", 1)


def enter_records():
    region = {"geometry": shapely.box(0, 0, 130, 200).__geo_interface__}
    feature = region | {"type": "Feature", "properties": {"classification": "Necrosis"}}
    run_pdl1(
        "annotations", "import", "breast", write_file("regions.geojson", json.dumps(feature)), "--by", "Ben"
    )
    rows = [f"{name},{6 if dab else 0},{'IC2' if dab else '<1'}" for name, dab in STUDY_DAB.items()]
    rows = ["slide,Ana,Ben", *rows, "rescan,5,NA", "awaited,2,1-4"]
    run_pdl1("labels", "import", write_file("labels.csv", "\n".join(rows)), "--assay", "sp142-breast")
    run_pdl1(
        "labels", "import", write_file("correction.csv", "slide,Ana\nstudy-1,7"), "--assay", "sp142-breast"
    )
    run_pdl1("qc", "supersede", "first-scan", "rescan", *AUTHOR)


def release_classifier():
    with round_encoder_weights():
        run_pdl1("experiment", "run", write_file("first.toml", EXPERIMENT))
    (model,) = deployment.sql("SELECT model_id FROM pdl1_data.models WHERE name LIKE '%clusters_forest%'")
    run_pdl1("release", "promote", model["model_id"], *AUTHOR)
    run_pdl1("rescore", "breast", "rescan")
    # The autoencoder is a cache of several megabytes. The released encoder stays in models/.
    for path in (deployment.home / "experiments" / "first").glob("*.safetensors"):
        path.unlink()


def enter_decisions(viewer_url):
    run_pdl1("qc", "sign", "breast", 4, *AUTHOR)
    run_pdl1("qc", "sign", "node", 45, *AUTHOR)
    run_pdl1("qc", "hold", "study-0", *AUTHOR)
    run_pdl1("qc", "hold", "study-1", *AUTHOR)
    run_pdl1("qc", "override", "study-1", *AUTHOR)
    requests.post(
        f"{viewer_url}/slides/{get_slide_ids(deployment)['breast']}/read",
        json={"score": "3"},
        cookies={"pdl1_name": "Cleo", "pdl1_blind_round": "1"},
        headers={"Origin": viewer_url},
    ).raise_for_status()


def run_scenario():
    deployment.write_assay(
        "small-dlbcl", 'extends = "22c3-dlbcl"\n[tps]\nk = 200\n[staining_limits]\nmin_tissue_mm2 = 0.01\n'
    )
    release_cell_network()
    score_slides()
    enter_records()
    release_classifier()
    (expected := deployment.folder / "expected").mkdir()
    with viewer() as viewer_url:
        enter_decisions(viewer_url)
        run_pdl1("report", "agreement", "--assay", "sp142-breast")
        download_images(deployment, viewer_url, expected)
    write_exports(deployment, expected)
    (expected / "views.json").write_text(json.dumps(read_views(deployment)))
    run_pdl1("backup", deployment.folder / "backup")


if __name__ == "__main__":
    try:
        run_scenario()
    finally:
        stop_embedded()
