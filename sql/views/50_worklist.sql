-- A slide's row in the worklist, with the primary measure's score only if it is usable.
CREATE OR REPLACE VIEW pdl1_data.worklist_slides AS
SELECT *, CASE
    WHEN kind = 'superseded' THEN 5
    WHEN signed_by IS NOT NULL AND NOT is_held_after_signing THEN 5
    WHEN status = 'held' OR kind IN ('awaiting_regions', 'awaiting_review') THEN 0
    WHEN borderline THEN 1
    WHEN discordant THEN 2
    WHEN status <> 'scored' THEN 3
    ELSE 4
END AS urgency
FROM (
    SELECT
        slides.slide_id, slide, path, slides.assay, patient, accession, batch, control_role, status, slides.reason, kind,
        registered_at, measure, value, category, ci_low, ci_high, reviewed, reads, signed_by, final_text, final_category,
        coalesce(is_held_after_signing, false) AS is_held_after_signing,
        coalesce(borderline OR category = 'indeterminate', false) AS borderline,
        coalesce(category <> 'indeterminate' AND (
            width_bucket(value, cutoffs) < width_bucket(at_least, cutoffs)
            OR width_bucket(value, cutoffs) > width_bucket(at_most, cutoffs)
        ), false) AS discordant,
        EXISTS (
            SELECT FROM pdl1_data.results
            WHERE slide_id = slides.slide_id AND asset = 'tile_store' AND outcome = 'computed' OFFSET 0
        ) AS has_image
    FROM pdl1_data.evaluated_slides AS slides
    LEFT JOIN (
        SELECT assay, measures[1] AS primary_measure,
            translate(scales -> measures[1] ->> 'cutoffs', '[]', '{}')::float8[] AS cutoffs
        FROM pdl1_data.assays OFFSET 0
    ) AS assays USING (assay)
    LEFT JOIN LATERAL (
        SELECT measure, value, category, ci_low, ci_high, borderline, reviewed FROM pdl1_data.usable_scores
        WHERE slide_id = slides.slide_id AND coalesce(measure = primary_measure, is_primary) LIMIT 1
    ) AS score ON status = 'scored' AND control_role IS NULL
    -- Each reader counts with their latest read, so a new round does not hide the other readers.
    -- More than half of a slide's readers put it at `at_least` or above, and more than half at `at_most` or below.
    CROSS JOIN LATERAL (
        SELECT
            array_agg(raw_text ORDER BY reader) AS reads,
            percentile_disc(0.5) WITHIN GROUP (ORDER BY low) AS at_least,
            percentile_disc(0.5) WITHIN GROUP (ORDER BY high - 1e-9 * high_excluded::integer DESC) AS at_most
        FROM (
            SELECT DISTINCT ON (reader) reader, raw_text, low, high, high_excluded FROM pdl1_data.slide_labels AS labels
            WHERE labels.slide_id = slides.slide_id AND NOT superseded AND NOT is_consensus AND form <> 'no_score'
                AND (labels.measure = (SELECT measures[1] FROM pdl1_data.assays WHERE assay = labels.assay)) IS NOT FALSE
            ORDER BY reader, round DESC, label_id DESC
        ) AS latest_reads
    ) AS readers
    LEFT JOIN LATERAL (
        SELECT signed_by, final_text, final_category, status = 'held' AND EXISTS (
            SELECT FROM pdl1_data.open_holds WHERE slide_id = slides.slide_id AND (cause = ANY(causes)) IS NOT TRUE OFFSET 0
        ) AS is_held_after_signing
        FROM pdl1_data.current_signatures AS signatures
        WHERE slide_id = slides.slide_id AND (signatures.measure = primary_measure) IS NOT FALSE
        ORDER BY signature_id DESC LIMIT 1
    ) AS signature ON true
) AS slides;

-- All that a batch's slides take from its controls, as one value that is NULL without a hold.
CREATE OR REPLACE FUNCTION pdl1_data.get_batch_state(batch_name text) RETURNS TABLE (batch_state text) LANGUAGE sql STABLE AS $$
    SELECT md5(array_agg(ARRAY[cause, message] ORDER BY cause, message)::text)
    FROM pdl1_data.list_batch_controls(pdl1_data.fold_name(batch_name)) WHERE kind IS NOT NULL
$$;

-- The table slide_summaries caches this view. db/summaries.py refreshes it.
CREATE OR REPLACE VIEW pdl1_data.evaluated_summaries AS
SELECT
    slide_id, slide, assay, pdl1_data.fold_name(batch) AS batch_key,
    pdl1_data.fold_name(concat_ws(chr(10), slide, patient, accession, batch, split_part(path, '/', -1))) AS search_text,
    registered_at, control_role IS NOT NULL AS is_control, has_image,
    (SELECT canonical_id FROM pdl1_data.canonical_scans WHERE slide_id = slides.slide_id) AS canonical_id,
    status, reason, kind, borderline, discordant, signed_by IS NOT NULL AS is_signed, urgency, batch_state
FROM pdl1_data.worklist_slides AS slides, pdl1_data.get_batch_state(batch);

-- Every table behind evaluated_summaries logs its changes, in the transaction that makes them. The trigger's argument
-- gives (kind, key) pairs for a changed row. A `name` is a slide's own, and a `reference` is one by which a row finds slides.
CREATE OR REPLACE FUNCTION pdl1_data.log_changes() RETURNS trigger LANGUAGE plpgsql SET search_path = pdl1_data AS $$
BEGIN
    EXECUTE format(
        'INSERT INTO changes SELECT DISTINCT pairs.* FROM changed, LATERAL (%s) AS pairs (kind, key) '
        'WHERE pairs.key IS NOT NULL ON CONFLICT DO NOTHING',
        TG_ARGV[0]
    );
    RETURN NULL;
END
$$;

DO $$
DECLARE
    logged record;
BEGIN
    FOR logged IN
        SELECT * FROM (
            SELECT unnest(ARRAY['results', 'check_results', 'scores', 'cell_edits', 'withdrawn_control_failures']),
                $q$VALUES ('slide', slide_id)$q$
            UNION ALL VALUES
                ('slides', $q$VALUES ('slide', slide_id), ('batch', fold_name(batch)), ('reference', fold_name(replaces)),
                    ('path', path) UNION ALL SELECT 'name', unnest(name_keys)$q$),
                ('decisions', $q$VALUES ('slide', slide_id), ('slide', rescan_id)$q$),
                ('manifest_rows', $q$VALUES ('slide', slide_id), ('name', fold_name(file_key)),
                    ('batch', fold_name(details ->> 'batch'))$q$),
                ('other_files', $q$VALUES ('name', fold_name(file_stem)), ('name', fold_name(split_part(path, '/', -1)))$q$),
                ('labels', $q$VALUES ('reference', fold_name(slide))$q$),
                ('assays', $q$VALUES ('assay', assay)$q$)
        ) AS tables (table_name, pairs),
        (VALUES ('insert', 'new'), ('update', 'new'), ('update', 'old'), ('delete', 'old')) AS events (event, side)
    LOOP
        EXECUTE format(
            'CREATE OR REPLACE TRIGGER log_%1$s_%2$s AFTER %1$s ON pdl1_data.%3$I REFERENCING %2$s TABLE AS changed '
            'EXECUTE FUNCTION pdl1_data.log_changes(%4$L)',
            logged.event, logged.side, logged.table_name, logged.pairs
        );
    END LOOP;
END
$$;

-- These views have just been replaced, so every summary may differ.
INSERT INTO pdl1_data.changes SELECT DISTINCT 'assay', assay FROM pdl1_data.slides ON CONFLICT DO NOTHING;
