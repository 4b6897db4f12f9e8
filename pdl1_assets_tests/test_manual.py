"""Test the manual's commands, queries, example files and links."""

import json
import re
import shlex
import tomllib

import openpyxl
import pytest
import shapely
from typer.testing import CliRunner

from pdl1_assets.assays.loader import load_assay
from pdl1_assets.cli.main import app
from pdl1_assets.demo.synthetic_slides import generate_carcinoma_slide
from pdl1_assets.domain.experiments import Experiment
from pdl1_assets.domain.labels import SheetOptions
from pdl1_assets.formats.label_sheet import read_label_sheet
from pdl1_assets.formats.manifest import read_manifest
from pdl1_assets.settings import Settings
from pdl1_assets.slides.writing import write_svs
from pdl1_assets_tests.deployment import get_breast_slide, get_lymphoma_slide
from pdl1_assets_tests.manual import PAGES, ROOT, iter_examples

# These commands start servers, take minutes or need a cohort, so only their options are parsed.
ONLY_PARSED = r"(up|worker|demo|train|calibrate|experiment|restore|analyst|release (promote|rollback))\b"


@pytest.fixture(scope="module")
def working_directory(deployment, in_process_pool):
    (working_directory := deployment.directory / "desk").mkdir()
    painted = {
        "scans/case-1": get_breast_slide(5),
        "scans/case-2": get_breast_slide(0),
        "scans/tonsil": get_breast_slide(12),
        "lymphoma/node-1": get_lymphoma_slide(30),
        "lung/lung-1": (lung := generate_carcinoma_slide(30, seed=3, side_um=512)),
    }
    for name, slide in painted.items():
        (working_directory / name).parent.mkdir(exist_ok=True)
        write_svs(working_directory / f"{name}.svs", slide.rgb, slide.mpp)
    (working_directory / "manifest.csv").write_text(dict(iter_examples("csv"))["first-slides.md"])
    x_px, y_px = (um[lung.cells.kind == 0][0] / lung.mpp for um in (lung.cells.x_um, lung.cells.y_um))
    (working_directory / "answers.csv").write_text(f"x_px,y_px,cell_class\n{x_px},{y_px},tumor\n")
    (working_directory / "cases.csv").write_text(dict(iter_examples("csv"))["cases.md"])
    (working_directory / "biopsy").mkdir()
    for block, ic in (("a", 4), ("b", 0.2)):
        slide = get_breast_slide(ic, seed=7, side_um=512)
        write_svs(working_directory / f"biopsy/block-{block}.svs", slide.rgb, slide.mpp)
    readers = openpyxl.Workbook()
    for row in (["slide", "A", "B"], ["case-1", 5, 10], ["case-2", "<1", 0]):
        readers.active.append(row)
    readers.save(working_directory / "readers.xlsx")
    tumour = {
        "geometry": shapely.box(0, 0, 500, 500).__geo_interface__,
        "properties": {"classification": "Tumor"},
    }
    (working_directory / "regions.geojson").write_text(json.dumps({"type": "Feature", **tumour}))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(working_directory)
        for name in painted:
            assay = {"lymphoma": "22c3-dlbcl", "lung": "22c3-lung"}.get(name.split("/")[0], "sp142-breast")
            deployment.score_slide(working_directory / f"{name}.svs", assay)
        yield working_directory


def iter_commands():
    for page, block in iter_examples("sh"):
        for line in re.split(r"\n(?=\S)", block):
            program, *arguments = shlex.split(line, comments=True)
            if program.endswith("pdl1"):
                yield page, arguments


def test_every_command_runs(working_directory):
    sorted_commands = sorted(iter_commands(), key=lambda command: command[0] == "review.md")
    assert len(sorted_commands) > 30
    for page, arguments in sorted_commands:
        only_parsed = bool(re.match(ONLY_PARSED, " ".join(arguments)))
        result = CliRunner().invoke(app, arguments + ["--help"] * only_parsed)
        assert result.exit_code == 0, (page, arguments, result.exception, result.output)


def test_every_query_runs(deployment, working_directory):
    results = [deployment.query_rows(query) for _, query in iter_examples("sql")]
    assert any(results)


def test_python_example_runs(working_directory):
    namespace = {}
    exec(dict(iter_examples("python"))["python.md"], namespace)
    assert list(namespace["scores"].slide) == ["node-1"]


def test_every_example_file_parses(deployment, working_directory):
    for page, text in iter_examples("toml"):
        if page == "experiments.md":
            assert Experiment(name="example", **tomllib.loads(text)).recipes
        elif page != "extending.md":
            deployment.write_assay("example", text)
            assert load_assay("example").measure
    for page, text in iter_examples("csv"):
        (sheet := working_directory / "example.csv").write_text(text)
        assert (
            read_label_sheet(sheet, load_assay("sp142-breast"), SheetOptions()).labels
            if page == "labels.md"
            else read_manifest(sheet)
        )


def test_every_link_target_exists():
    for page in PAGES:
        for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / (target or page.name)
            assert linked.exists(), (page.name, target)
            if heading:
                headings = re.findall(r"^#+ (.+)", linked.read_text().lower(), re.MULTILINE)
                assert heading in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], page.name


def test_every_setting_is_documented():
    page = (ROOT / "docs" / "deployment.md").read_text()
    assert [name for name in Settings.model_fields if f"`PDL1_{name.upper()}`" not in page] == []
