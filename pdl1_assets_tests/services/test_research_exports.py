"""Open the exports with the anndata and ome-zarr libraries, and compare them with the Python API."""

import pydoc
import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely
import zarr
from ome_zarr.io import parse_url
from ome_zarr.reader import Reader
from ome_zarr_models.v04.image import ImageAttrs
from ome_zarr_models.v04.image_label import ImageLabelAttrs
from scipy.spatial import KDTree

import pdl1_assets as pdl1
from pdl1_assets.domain.decisions import Author
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.domain.regions import AnnotatedRegion
from pdl1_assets.formats.anndata_export import write_anndata
from pdl1_assets.formats.ome_zarr_export import write_ome_zarr
from pdl1_assets.pipeline.stored_slide import open_stored_slide
from pdl1_assets.services.cells.table import load_cell_table
from pdl1_assets.services.review.annotation_rescoring import add_regions
from pdl1_assets.slides.opening import open_slide_image
from pdl1_assets.slides.writing import write_svs
from pdl1_assets_tests.deployment import get_lymphoma_slide

MPP = 0.5
SLIDE = "Okafor"


def export_slide(deployment, slide, *image_options):
    """Return the AnnData, and the OME-Zarr nodes by name."""
    cells_path, image_path = (deployment.directory / f"{slide}{suffix}" for suffix in (".h5ad", ".ome.zarr"))
    assert deployment.run_cli("export", "cells", slide, "--to", cells_path).returncode == 0
    assert deployment.run_cli("export", "image", slide, "--to", image_path, *image_options).returncode == 0
    nodes = [node for node in Reader(parse_url(image_path))() if node.data]
    return anndata.read_h5ad(cells_path), {
        node.zarr.basename().replace(image_path.name, "image"): node for node in nodes
    }


def sample_at_cells(node, cells, shift_um=0):
    """Look up each cell's pixel by the export's own scale and translation."""
    scale, translation = node.metadata["coordinateTransformations"][0]
    x, y = (
        ((cells.obsm["spatial"] + shift_um - translation["translation"][-1]) / scale["scale"][-1]).round().T
    )
    pixels = np.asarray(node.data[0])
    return pixels[
        ..., y.astype(int).clip(0, pixels.shape[-2] - 1), x.astype(int).clip(0, pixels.shape[-1] - 1)
    ]


@pytest.fixture(scope="module")
def scored(deployment, in_process_pool):
    """A slide that is not square, spans several chunks, and has a drawn exclusion."""
    path = deployment.directory / f"{SLIDE}.svs"
    write_svs(path, get_lymphoma_slide(40).rgb[:1301, :1100], MPP, scanner="Okafor's scanner")
    status = deployment.score_slide(path, "22c3-dlbcl")
    excluded = AnnotatedRegion("Necrosis", "exclude", shapely.Point(700, 900).buffer(150))
    add_regions(SLIDE, [excluded], Author("A. Reader", "necrosis"))
    return status


@pytest.fixture(scope="module")
def exported(deployment, scored):
    return export_slide(deployment, SLIDE)


def test_anndata_holds_the_cell_table_with_units(exported):
    cells, table = exported[0], pdl1.cells(SLIDE)
    assert list(cells.obs_names) == list(table.cell_id.astype(str))
    assert cells.obs.columns.tolist() == [*table.columns, "nucleus_label"]
    assert cells.obs.cell_class.tolist() == table.cell_class.tolist()
    np.testing.assert_array_equal(cells.X, table[cells.var_names])
    np.testing.assert_allclose(cells.obsm["spatial"], table[["x_px", "y_px"]] * MPP)
    assert (cells.uns["spatial_unit"], cells.var.unit["area_um2"]) == ("micrometer", "square micrometer")


@pytest.mark.parametrize("row_count", [0, 3])
def test_anndata_is_written_without_cells_and_with_null_columns(scored, tmp_path, row_count):
    with open_stored_slide(scored.slide_id) as stored:
        table = load_cell_table(stored)[0].slice(0, row_count)
    for name in ("cell_class", "labelled", "intensity", "membrane_dab_od"):
        nulls = pa.nulls(row_count, table[name].type)
        table = table.set_column(table.column_names.index(name), name, nulls)
    write_anndata(tmp_path / "cells.h5ad", table, MPP)
    assert anndata.read_h5ad(tmp_path / "cells.h5ad").obs.cell_class.isna().sum() == row_count


def test_ome_zarr_is_valid_and_holds_the_pixels_and_no_name(deployment, scored, exported):
    path = deployment.directory / f"{SLIDE}.ome.zarr"
    ImageAttrs.model_validate(zarr.open_group(path, mode="r").attrs.asdict())
    for _, group in zarr.open_group(path / "labels", mode="r").groups():
        ImageLabelAttrs.model_validate(group.attrs.asdict())
    assert not any(b"Okafor" in file.read_bytes() for file in path.rglob(".z*"))
    with open_slide_image(deployment.directory / f"{SLIDE}.svs") as scan, open_slide_image(path) as copy:
        assert copy.stated_mpp == (MPP, MPP)
        np.testing.assert_array_equal(*(image.levels[0].read(0, 0, 1301, 1100) for image in (scan, copy)))
    for node in exported[1].values():
        assert [level.shape[-2:] for level in node.data] == [(1301, 1100), (651, 550)]


def test_each_level_of_the_pyramid_averages_the_one_before(tmp_path):
    image = np.random.default_rng(0).integers(0, 256, (4100, 6, 3), np.uint8)
    write_ome_zarr(tmp_path / "image.zarr", image, 1, {})
    group = zarr.open_group(tmp_path / "image.zarr", mode="r")
    assert [group[level].shape[1:] for level in "0123"] == [(4100, 6), (2050, 3), (1025, 2), (513, 1)]
    for fine, coarse in ("01", "12", "23"):
        planes = np.pad(group[fine][:], [(0, 0), (0, 1), (0, 1)], "edge").astype(float)
        height, width = group[coarse].shape[1:]
        expected = planes[:, : 2 * height, : 2 * width].reshape(3, height, 2, width, 2).mean(axis=(2, 4))
        np.testing.assert_allclose(group[coarse][:], expected, atol=0.5)


def test_labels_agree_with_the_cells_and_with_the_python_api(exported):
    cells, nodes = exported
    assert (sample_at_cells(nodes["nuclei"], cells) == cells.obs.nucleus_label).mean() > 0.99
    assert 0.1 < cells.obs.in_roi.mean() < 0.95
    assert (sample_at_cells(nodes["roi"], cells) == cells.obs.in_roi).mean() > 0.995
    masks = pdl1.masks(SLIDE, mpp=MPP)
    assert masks.keys() == nodes.keys() - {"image"} >= {"tissue", "artefact", "roi", "nuclei"}
    for name, mask in masks.items():
        # The export renders chunk by chunk, where float32 rounds a few outline pixels differently.
        assert (mask != np.asarray(nodes[name].data[0])).mean() < 1e-5
    coarse_area_mm2 = pdl1.masks(SLIDE)["roi"].sum() * 8**2 / 1e6
    assert coarse_area_mm2 == pytest.approx(masks["roi"].sum() * MPP**2 / 1e6, rel=0.02)


def test_image_export_replaces_only_an_earlier_export(deployment, exported, tmp_path):
    (foreign := tmp_path / "other.zarr").mkdir()
    for arguments in ([foreign], [tmp_path / "image.tif"], [tmp_path / "a.zarr", "--mpp", "nan"]):
        assert deployment.run_cli("export", "image", SLIDE, "--to", *arguments).returncode == 2
    assert list(tmp_path.iterdir()) == [foreign]
    for mpp in (4, 8):
        assert (
            deployment.run_cli("export", "image", SLIDE, "--to", tmp_path / "a.zarr", "--mpp", mpp).returncode
            == 0
        )
    assert zarr.open_array(tmp_path / "a.zarr" / "0", mode="r").shape == (3, 81, 69)


def test_tile_features_need_a_model(scored):
    with pytest.raises(UsageError, match="No slide classifier is released"):
        pdl1.embeddings(SLIDE)


def test_cells_lie_on_the_nuclei_of_real_pdl1_ihc(deployment, in_process_pool, reference_data):
    field = reference_data / "pdl1-fields" / "lung-positive.png"
    deployment.score_slide(field, "22c3-lung", mpp=MPP)
    cells, nodes = export_slide(deployment, field.stem)
    points = pd.read_csv(field.with_name("points.csv")).query("image == @field.name")
    distances_um, _ = KDTree(cells.obsm["spatial"]).query(points[["x_px", "y_px"]] * MPP)
    assert np.median(distances_um) < 2.5

    def measure_blueness(shift_um):
        rgb = sample_at_cells(nodes["image"], cells, np.array(shift_um)).T
        return np.mean(rgb[:, 2].astype(float) - rgb[:, 0])

    shifted = [measure_blueness(shift) for shift in ((4, 0), (-4, 0), (0, 4), (0, -4))]
    assert measure_blueness((0, 0)) > max(shifted)
    assert (sample_at_cells(nodes["nuclei"], cells) == cells.obs.nucleus_label).mean() > 0.99


def test_dir_and_help_show_the_api_and_commands_do_not_import_it():
    script = "import sys, pdl1_assets.cli.main; assert not {'pandas', 'pdl1_assets.api'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert pdl1.__all__ == pdl1.api.__all__
    text = pydoc.render_doc(pdl1, renderer=pydoc.plaintext)
    assert all(name in dir(pdl1) and f"\n    {name}(" in text for name in pdl1.__all__)
