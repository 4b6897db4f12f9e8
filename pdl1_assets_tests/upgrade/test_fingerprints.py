"""A changed fingerprint makes every lab recompute that step and all after it, so each one is pinned."""

import json
import os
from pathlib import Path

from pdl1_assets.services.scoring.manifests import import_manifest
from pdl1_assets.services.scoring.registration import register_slide_file
from pdl1_assets_tests.batches import score_queued_slides

PINS = Path(__file__).with_name("fingerprints.json")
ASSAY_BY_SCAN = {"tonsil.png": "sp142-breast", "breast.svs": "sp142-breast", "node.svs": "22c3-dlbcl"}
FAILURE_MESSAGE = f"""\
These fingerprints differ from {PINS.name}: {{changed}}.
A fingerprint covers the step's name, its version, its parameter names, the assay sections and models that
it reads, and the fingerprints before it. If the same inputs should still give the same value, undo the change
to the earliest of these steps. If the method changed on purpose, update the pins and commit them:
UPDATE_FINGERPRINTS=1 pytest pdl1_assets_tests/upgrade/{Path(__file__).name}"""


def compute_fingerprints(deployment, scan_directory):
    (manifest := deployment.directory / "manifest.csv").write_text("file,batch,control\ntonsil,B1,positive\n")
    import_manifest(manifest)
    for name, assay in ASSAY_BY_SCAN.items():
        score_queued_slides(
            register_slide_file(scan_directory / name, assay, 1.0 if name.endswith(".png") else None)
        )
    fingerprints = {}
    # Select one slide per asset, preferring a result whose outcome is 'computed'.
    for row in deployment.query_rows("""
        SELECT DISTINCT ON (asset) asset, fingerprint, check_fingerprint
        FROM pdl1_data.results JOIN pdl1_data.slides USING (slide_id)
        ORDER BY asset, outcome <> 'computed', slide
    """):
        fingerprints[row["asset"]] = row["fingerprint"][:16]
        if row["check_fingerprint"]:
            fingerprints[f"{row['asset']} check"] = row["check_fingerprint"][:16]
    return fingerprints


def test_fingerprints_equal_the_pins(deployment, archive):
    actual = compute_fingerprints(deployment, archive / "scans")
    if os.environ.get("UPDATE_FINGERPRINTS"):
        PINS.write_text(json.dumps(actual, indent=2) + "\n")
    expected = json.loads(PINS.read_text())
    changed = sorted({name for name, _ in actual.items() ^ expected.items()})
    assert not changed, FAILURE_MESSAGE.format(changed=", ".join(changed))
