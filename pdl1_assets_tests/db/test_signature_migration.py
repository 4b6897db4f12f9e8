"""Migrations complete the signatures, labels and manifest rows that the first release stored."""

from pdl1_assets.db.connection import begin_transaction, execute_sql
from pdl1_assets_tests.db.released_schema import migrate_released_rows

RELEASED_ROWS = """
    INSERT INTO slides
        (slide_id, content_hash, path, file_stem, signature, offered_assay, overwritten, patient)
    SELECT id, id, path, id, '', assay, id = 'old', 'P1' FROM (
        VALUES ('scored', '/1', 'a'), ('unscored', '/2', 'a'), ('moved', '/3', 'b'), ('first', '/4', 'c'),
            ('old', '/5', 'a'), ('new', '/5', 'a')
    ) AS rows (id, path, assay);
    INSERT INTO scores (slide_id, assay, measure, is_primary, value, category, region, provenance)
    SELECT id, 'a', 'tps_star', true, 20, 'middle', 'all_tissue',
        '{"tps_score": {"scale": {"cutoffs": [5.0, 50.0], "categories": ["low", "middle", "high"]}}}'
    FROM unnest(ARRAY['scored', 'moved']) AS id;
    INSERT INTO decisions (slide_id, action, person, reason, value, score_id)
    SELECT slide_id, 'sign', 'Ana', 'Reviewed.', signed.value, score_id
    FROM (VALUES ('scored', 2.5), ('unscored', 50), ('moved', 5), ('first', 0)) AS signed (slide_id, value)
    LEFT JOIN scores USING (slide_id);
    INSERT INTO manifest_rows (file, file_key, details, source, slide_id)
    VALUES ('/5', '5', '{"patient": "P1"}', '/m.csv', 'new'),
        ('/5', '5', '{"patient": "P1"}', '/m.csv', 'old');
    INSERT INTO label_imports (assay, source, sha256) VALUES ('a', '', ''), ('sp142-breast', '', '');
"""


def test_earlier_signatures_get_a_measure_and_category_and_inherited_patients_stay_held(deployment):
    with begin_transaction() as db:
        migrate_released_rows(db, RELEASED_ROWS)
        assert set(
            execute_sql(db, "SELECT slide_id, measure, final_text, final_category FROM signatures")
        ) == {
            ("scored", "tps_star", "2.5%", "low"),
            ("unscored", "tps_star", "50%", "high"),
            ("first", None, "0%", None),
        }
        assert execute_sql(db, "SELECT slide_id FROM open_holds WHERE kind = 'saved_over'").all() == [
            ("new",)
        ]
        label_measures = dict(execute_sql(db, "SELECT assay, measure FROM label_imports").all())
        assert label_measures == {"a": "tps_star", "sp142-breast": "ic_estimate"}
        db.rollback()
