"""A signature accepts the label formats, has its own category, and is only replaced explicitly."""

import re

import pytest

from pdl1_assets.domain.decisions import Author, ConflictError
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.services.review import qc
from pdl1_assets.services.scoring.registration import register_slide_file
from pdl1_assets_tests.batches import ANA, create_stained_section

BO = Author("Bo", "Second opinion.")
THREE_CATEGORIES = '[scale]\ncutoffs = [1, 50]\ncategories = ["low", "middle", "high"]'


def register_slide(batch_fixture, name="slide"):
    """Register a slide without scoring it."""
    batch_fixture.write_scan(name, create_stained_section(0.8))
    return register_slide_file(batch_fixture.get_path(f"{name}.svs"), batch_fixture.assay)


def test_each_score_format_gets_a_category_independent_of_the_algorithm(batch_fixture):
    batch_fixture.configure_assay(THREE_CATEGORIES)
    slide_id = batch_fixture.submit_slide("slide", 0.8).slide_id
    for text, expected in {
        "0": ("0%", 0, "low"),
        "50 %": ("50%", 50, "high"),
        "<1": ("<1%", None, "low"),
        "1-49": ("1-49%", None, "middle"),
        "1-50": ("1-50%", None, "indeterminate"),
        ">=50%": (">=50%", None, "high"),
        "ic0": ("IC0", None, "low"),
        "neg": ("negative", None, "low"),
        "pos": ("positive", None, "indeterminate"),
        "Not evaluable": ("not evaluable", None, "not evaluable"),
    }.items():
        qc.sign_score(slide_id, text, ANA)
        (row,) = batch_fixture.deployment.query_rows("SELECT * FROM current_scores")
        assert (row["final_text"], row["final_value"], row["final_category"]) == expected
        assert row["category"] == "middle"


def test_text_that_is_not_a_score_is_not_signed(batch_fixture):
    batch_fixture.configure_assay("", extends="22c3-dlbcl")
    slide_id = register_slide(batch_fixture)
    for text in ("", " ", "-1", "nan", "inf", "101", "5-1", "many", "IC2"):
        with pytest.raises(UsageError):
            qc.sign_score(slide_id, text, ANA)
    assert batch_fixture.deployment.query_rows("SELECT * FROM audit_trail") == []


def test_signature_without_score_is_queryable_and_expires_on_assay_change(batch_fixture):
    slide_id = register_slide(batch_fixture)
    qc.sign_score(slide_id, "<1", ANA)
    signatures = batch_fixture.deployment.query_rows(
        "SELECT measure, final_category, signed_by, status FROM signatures"
    )
    assert signatures == [
        {"measure": "ic_estimate", "final_category": "negative", "signed_by": "Ana", "status": "waiting"}
    ]
    for assay in ("sp142-breast", batch_fixture.assay):
        register_slide_file(batch_fixture.get_path("slide.svs"), assay, change_assay=True)
        assert batch_fixture.deployment.query_rows("SELECT * FROM signatures") == []
    history = batch_fixture.deployment.query_rows("SELECT signed_assay, final_text FROM audit_trail")
    assert history == [{"signed_assay": batch_fixture.assay, "final_text": "<1%"}]


def test_the_cli_replaces_a_colleagues_signature_only_by_its_id(batch_fixture):
    slide_id = register_slide(batch_fixture)
    qc.sign_score(slide_id, "5", ANA)
    command = ("qc", "sign", "slide", "<1", "--by", "Bo", "--reason", "Second opinion.")
    refusal = batch_fixture.deployment.run_cli(*command)
    assert refusal.returncode == 1
    assert "Ana signed 5% (positive)" in refusal.stderr
    stale_id = re.search(r"--replaces (\d+)", refusal.stderr)[1]

    _, signature = qc.sign_score(slide_id, "10", ANA)
    with pytest.raises(ConflictError, match="Ana signed 10%"):
        qc.sign_score(slide_id, "<1", BO, replaces=int(stale_id))
    assert batch_fixture.deployment.run_cli(*command, "--replaces", signature.signature_id).returncode == 0
    assert batch_fixture.deployment.query_rows("SELECT signed_by, final_text FROM signatures") == [
        {"signed_by": "Bo", "final_text": "<1%"}
    ]
