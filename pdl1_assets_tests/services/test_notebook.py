import pandas as pd
import pytest

from pdl1_assets import api as pdl1
from pdl1_assets.domain.errors import UsageError
from pdl1_assets_tests.deployment import get_breast_slide, get_lymphoma_slide


@pytest.fixture(scope="module")
def scored(deployment, in_process_pool):
    deployment.write_scan("good", get_lymphoma_slide(40))
    deployment.write_scan("coarse", get_breast_slide(3))
    return pdl1.score(str(deployment.directory / "scans"), "22c3-dlbcl").set_index("slide")


def test_only_a_scored_slide_has_a_value(scored):
    assert scored.status.to_dict() == {"coarse": "rejected", "good": "scored"}
    assert pd.isna(scored.value["coarse"])
    assert scored.value["good"] == pytest.approx(40, abs=5)
    assert pdl1.scores().value.tolist() == pdl1.scores("22C3-dlbcl").value.tolist() == [scored.value["good"]]
    assert pdl1.scores("sp142-breast").empty


def test_cell_table_reproduces_the_score(scored):
    cells = pdl1.cells("good")
    assert 100 * cells[cells.selected].positive.mean() == pytest.approx(scored.value["good"])


def test_sql_parameters_are_not_interpolated(scored):
    assert pdl1.sql("SELECT slide FROM slide_status WHERE slide = %s", "good' OR 'a' = 'a").empty
    assert pdl1.sql("SELECT slide FROM slide_status WHERE slide LIKE 'g%'").slide.tolist() == ["good"]


def test_show_returns_the_requested_image(scored):
    assert pdl1.show("good").tobytes() != pdl1.show("good", "roi_mask").tobytes()
    with pytest.raises(UsageError, match=r"It has: .*cell_table"):
        pdl1.show("good", "nothing")


@pytest.mark.parametrize(
    ("path", "mpp", "cause"), [("absent.svs", None, "no file"), (".", float("nan"), "mpp")]
)
def test_invalid_arguments_raise_usage_error(deployment, path, mpp, cause):
    with pytest.raises(UsageError, match=cause):
        pdl1.score(deployment.directory / path, "sp142-breast", mpp=mpp)
