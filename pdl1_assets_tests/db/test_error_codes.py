"""Alerts and retries depend on an error's code, and never on the wording of its message."""

import errno
import pickle

import pytest
from PIL import Image

from pdl1_assets.db.connection import DatabaseError, begin_transaction, execute_sql
from pdl1_assets.db.scoring_queue import MAX_FAILURES, claim_slide, record_run
from pdl1_assets.db.summaries import refresh_summaries
from pdl1_assets.domain.errors import ErrorCode
from pdl1_assets.orchestration.worker_pool import describe_failure
from pdl1_assets_tests.db.released_schema import migrate_released_rows

PIXEL_SIZE_ALERT = (
    "The pixel size is not stated, or does not fit. Give it in the manifest's mpp column, or scan again."
)
DAMAGED_ALERT = "The file is damaged or incomplete. Copy it again."
UNREADABLE_ALERT = "The file cannot be read. Check its permissions and its disk."
OTHER_ALERT = "The file is no brightfield scan that can be scored. Offer the scan of the PD-L1 slide."
RELEASED_ROWS = """
    INSERT INTO slides (slide_id, content_hash, path, file_stem, signature, offered_assay, failure) VALUES
        ('coarse', '1', '/coarse', '', '', 'a', NULL),
        ('full', '2', '/full', '', '', 'a', 'OSError: [Errno 28] No space left on device');
    INSERT INTO results
        (slide_id, asset, fingerprint, made_from, provenance, facts, awaits_check, outcome, reason)
    VALUES ('coarse', 'slide_metadata', '', '{}', '{}', '{}', false, 'rejected', 'The scan is too coarse.');
    INSERT INTO other_files (path, file_stem, assay, problem) VALUES
        ('/cut', '', 'a', 'The file is damaged or incomplete.'), ('/locked', '', 'a', 'It cannot be read.'),
        ('/text', '', 'a', 'This is no slide.');
"""


def get_alert_causes(db):
    """Return the cause of each rejection's alert by file name."""
    refresh_summaries(db)
    statement = """
        SELECT split_part(coalesce(slides.path, alerts.path), '/', -1), cause
        FROM alert_conditions AS alerts LEFT JOIN slides USING (slide_id) WHERE kind = 'rejected'
    """
    return dict(execute_sql(db, statement).all())


def test_rewording_a_rejection_changes_no_alert(batch_fixture):
    Image.new("RGB", (64, 64), "pink").save(batch_fixture.get_path("no-mpp.png"))
    batch_fixture.get_path("empty.svs").touch()
    batch_fixture.get_path("philips.isyntax").write_bytes(b"<DataObject ObjectType='DPUfsImport'>")
    expected = {"no-mpp.png": PIXEL_SIZE_ALERT, "empty.svs": DAMAGED_ALERT, "philips.isyntax": OTHER_ALERT}
    for name in expected:
        assert batch_fixture.submit_slide(name).status == "rejected"
    causes = {name: f"rejected {batch_fixture.assay} {text}" for name, text in expected.items()}
    with begin_transaction() as db:
        assert get_alert_causes(db) == causes
        for message in ("Reworded.", "It is damaged.", "The pixel size cannot be read."):
            execute_sql(db, "UPDATE results SET reason = :text WHERE outcome = 'rejected'", text=message)
            execute_sql(db, "UPDATE other_files SET problem = :text", text=message)
            assert get_alert_causes(db) == causes


@pytest.mark.parametrize(
    ("error", "is_retried"),
    [
        (OSError(errno.ENOSPC, "Auf dem Gerät ist kein Speicherplatz mehr verfügbar"), True),
        (OSError(errno.EDQUOT, "Reworded"), True),
        (ValueError("No space left on device"), False),
    ],
)
def test_only_a_full_disk_is_retried_without_limit(batch_fixture, error, is_retried):
    Image.new("RGB", (64, 64), "pink").save(batch_fixture.get_path("slide.png"))
    slide_id = batch_fixture.submit_slide("slide.png").slide_id
    failure = pickle.loads(pickle.dumps(describe_failure(error)))
    with begin_transaction() as db:
        due_at = claim_slide(db, slide_id)
        for _ in range(MAX_FAILURES):
            record_run(db, slide_id, due_at, failure)
            due_at, code = execute_sql(db, "SELECT due_at, failure_code FROM slides").one()
    assert (due_at is not None, code) == (is_retried, "disk_full" if is_retried else "other")


def test_a_full_database_disk_is_recognized_by_its_sqlstate(deployment):
    with pytest.raises(DatabaseError) as raised, begin_transaction() as db:
        execute_sql(db, "DO $$ BEGIN RAISE 'Reworded' USING ERRCODE = 'disk_full'; END $$")
    assert describe_failure(raised.value).code == ErrorCode.DISK_FULL


def test_the_migration_keeps_the_causes_of_earlier_rejections(deployment):
    with begin_transaction() as db:
        migrate_released_rows(db, RELEASED_ROWS)
        assert get_alert_causes(db) == {
            "coarse": f"rejected a {PIXEL_SIZE_ALERT}",
            "cut": f"rejected a {DAMAGED_ALERT}",
            "locked": f"rejected a {UNREADABLE_ALERT}",
            "text": f"rejected a {OTHER_ALERT}",
        }
        assert execute_sql(db, "SELECT failure_code FROM slides WHERE path = '/full'").scalar() == "disk_full"
        db.rollback()
