-- These views alone decide whether a slide's scores are usable. The public views build on it.
-- Each slide is evaluated by index lookups from its own row, so the cost of a query does not grow with the other slides.
-- OFFSET 0 keeps a lateral subquery as such a lookup, whatever the planner's statistics say.
-- Planning takes longer than evaluating a few slides, so rarely needed rules are in functions, which are planned only
-- when they are called. They run as their owner, as views do, so that analysts can use the views.

CREATE OR REPLACE VIEW pdl1_data.active_scores AS
SELECT scores.* FROM pdl1_data.scores JOIN pdl1_data.results USING (score_id)
-- The planner would otherwise expect a score for every result.
WHERE results.score_id IS NOT NULL;

-- The scores that may be used if their slide's status is `scored`.
CREATE OR REPLACE VIEW pdl1_data.usable_scores AS
SELECT * FROM pdl1_data.active_scores WHERE value IS NOT NULL AND NOT provisional;

-- The scans that a manifest's `replaces` matches: those of the rescan's batch, then those of its assay, if there are any.
-- A later change of either scan's assay keeps the link. Of two scans that name each other, the later is the rescan.
CREATE OR REPLACE FUNCTION pdl1_data.list_rescan_candidates(rescan_id text)
RETURNS TABLE (slide_id text, is_unambiguous boolean)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog SET plan_cache_mode = force_generic_plan ROWS 1 AS $$
#variable_conflict use_column
BEGIN RETURN QUERY
    SELECT named.slide_id, named.is_unambiguous
    FROM pdl1_data.slides AS rescan
    CROSS JOIN LATERAL (
        SELECT
            slide_id,
            is_related AND (
                min(batch) OVER () <> max(batch) OVER () OR min(patient) OVER () <> max(patient) OVER ()
                OR min(accession) OVER () <> max(accession) OVER ()
            ) IS NOT TRUE AS is_unambiguous
        FROM (
            SELECT slide_id, pdl1_data.fold_name(batch) AS batch, pdl1_data.fold_name(patient) AS patient,
                pdl1_data.fold_name(accession) AS accession, shares_batch OR shares_assay OR is_named_by_id AS is_related,
                rank() OVER (ORDER BY shares_batch DESC, shares_assay DESC) AS match_rank
            FROM pdl1_data.slides AS earlier, LATERAL (
                SELECT
                    (pdl1_data.fold_name(batch) = pdl1_data.fold_name(rescan.batch)) IS TRUE AS shares_batch,
                    pdl1_data.fold_name(slide_id) = pdl1_data.fold_name(rescan.replaces) AS is_named_by_id,
                    assay = rescan.assay
                        OR assay || ARRAY(SELECT assay FROM pdl1_data.scores WHERE slide_id = earlier.slide_id)
                        && (rescan.assay || ARRAY(SELECT assay FROM pdl1_data.scores WHERE slide_id = rescan.slide_id))
                        AS shares_assay
            ) AS relation
            WHERE name_keys @> ARRAY[pdl1_data.fold_name(rescan.replaces)] AND slide_id <> rescan.slide_id
                AND (pdl1_data.fold_name(patient) <> pdl1_data.fold_name(rescan.patient)) IS NOT TRUE
                AND (pdl1_data.fold_name(accession) <> pdl1_data.fold_name(rescan.accession)) IS NOT TRUE
                AND (shares_assay OR is_named_by_id
                    OR (pdl1_data.fold_name(batch) <> pdl1_data.fold_name(rescan.batch)) IS NOT TRUE)
                AND (registered_at > rescan.registered_at AND pdl1_data.fold_name(replaces) = ANY(rescan.name_keys)) IS NOT TRUE
        ) AS candidates
        WHERE match_rank = 1
    ) AS named
    WHERE rescan.slide_id = rescan_id;
END
$$;

CREATE OR REPLACE VIEW pdl1_data.declared_rescans AS
SELECT slide_id, rescan_id FROM (
    SELECT DISTINCT ON (slide_id) slide_id, rescan_id FROM pdl1_data.decisions
    WHERE action = 'supersede' ORDER BY slide_id, decision_id DESC
) AS latest
WHERE rescan_id IS NOT NULL;

-- Each scan and each slide whose `replaces` is one of its names. list_rescan_candidates chooses among them.
CREATE OR REPLACE VIEW pdl1_data.named_rescans AS
SELECT earlier.slide_id, rescan.slide_id AS rescan_id
FROM pdl1_data.slides AS earlier
-- The two conditions are equivalent. Each can use an index in one direction.
JOIN pdl1_data.slides AS rescan ON pdl1_data.fold_name(rescan.replaces) = ANY(earlier.name_keys)
    AND earlier.name_keys @> ARRAY[pdl1_data.fold_name(rescan.replaces)]
WHERE rescan.replaces IS NOT NULL;

-- A superset of superseded_slides that is cheap to plan, and that includes the links that were taken back.
CREATE OR REPLACE VIEW pdl1_data.possible_rescans AS
SELECT slide_id, rescan_id FROM pdl1_data.decisions WHERE action = 'supersede' AND rescan_id IS NOT NULL
UNION ALL
SELECT slide_id, rescan_id FROM pdl1_data.named_rescans;

-- Only the manifest or a person says that one scan replaces another.
CREATE OR REPLACE VIEW pdl1_data.superseded_slides AS
SELECT slide_id, rescan_id FROM pdl1_data.declared_rescans
UNION
SELECT slide_id, rescan_id FROM pdl1_data.named_rescans AS named
WHERE EXISTS (SELECT FROM pdl1_data.list_rescan_candidates(rescan_id) WHERE slide_id = named.slide_id AND is_unambiguous OFFSET 0);

-- An override expires with the score that it was given for. A manual hold is lifted permanently.
CREATE OR REPLACE VIEW pdl1_data.lifted_holds AS
SELECT slide_id, cause
FROM pdl1_data.decisions AS override, unnest(causes) AS cause
WHERE action = 'override'
    AND (cause LIKE 'hold %' OR EXISTS (SELECT FROM pdl1_data.results WHERE score_id = override.score_id));

-- Holds caused by the slide itself. A control needs no score, so the checks of a score do not hold it.
CREATE OR REPLACE VIEW pdl1_data.direct_holds AS
SELECT slide_id, 'check' AS kind, 'check ' || check_name AS cause, tier::integer, message
FROM pdl1_data.check_results JOIN pdl1_data.slides USING (slide_id)
WHERE NOT passed AND (control_role IS NULL OR asset IN ('stain_quality', 'control_reading'))
UNION ALL
SELECT slide_id, 'manual', 'hold ' || decision_id, -2, 'Held by ' || person || ': ' || reason
FROM pdl1_data.decisions WHERE action = 'hold';

-- What the manifests of one directory say of a file that is not a slide, and what became of it if it was submitted.
CREATE OR REPLACE VIEW pdl1_data.awaited_files AS
SELECT
    file, file_key, details, problem, duplicate_of, assay AS submitted_assay,
    ARRAY[file_name, regexp_replace(file_name, '(\.ome)?\.[[:alpha:]]{3,7}$', '')] AS name_keys
FROM (
    SELECT file, file_key, pdl1_data.fold_name(file_key) AS file_name, regexp_replace(source, '[^/]*$', '') AS directory,
        jsonb_object_agg(key, value ORDER BY row_id) AS details
    FROM pdl1_data.manifest_rows, jsonb_each(details) WHERE slide_id IS NULL GROUP BY 1, 2, 4
) AS merged
LEFT JOIN LATERAL (
    SELECT problem, duplicate_of, assay FROM pdl1_data.other_files
    WHERE path = file OR (starts_with(path, directory)
        AND file_name IN (pdl1_data.fold_name(file_stem), pdl1_data.fold_name(split_part(path, '/', -1))))
    ORDER BY path = file DESC LIMIT 1
) AS submitted ON true;

-- The controls that a manifest names for a batch, and that are neither registered nor replaced.
CREATE OR REPLACE FUNCTION pdl1_data.list_awaited_controls(batch_key text)
RETURNS TABLE (control_id text, control_role text, assay text, message text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog SET plan_cache_mode = force_generic_plan ROWS 1 AS $$
#variable_conflict use_column
BEGIN RETURN QUERY
    SELECT
        file, details ->> 'control_role', details ->> 'assay',
        coalesce(
            'It was rejected. ' || problem,
            'Its file is only a copy of ' || duplicate_of || '. Offer the scan of this batch''s own control.',
            'Its scan has not arrived.'
        )
    FROM (
        SELECT DISTINCT file_key FROM pdl1_data.manifest_rows
        WHERE slide_id IS NULL AND pdl1_data.fold_name(details ->> 'batch') = batch_key
    ) AS named
    CROSS JOIN LATERAL (SELECT * FROM pdl1_data.awaited_files WHERE file_key = named.file_key OFFSET 0) AS expected
    WHERE details ->> 'control_role' IS NOT NULL AND pdl1_data.fold_name(details ->> 'batch') = batch_key AND NOT EXISTS (
        SELECT FROM pdl1_data.slides
        WHERE control_role = details ->> 'control_role' AND pdl1_data.fold_name(batch) = batch_key
            AND (slide_id = duplicate_of OR pdl1_data.fold_name(replaces) = ANY(expected.name_keys))
    );
END
$$;

-- Whether a rescan of the same role and batch replaces a control.
CREATE OR REPLACE FUNCTION pdl1_data.is_replaced_control(control_id text) RETURNS boolean
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM pdl1_data.superseded_slides
        JOIN pdl1_data.slides AS control USING (slide_id) JOIN pdl1_data.slides AS rescan ON rescan.slide_id = rescan_id
        WHERE control.slide_id = control_id AND rescan.control_role = control.control_role
            AND pdl1_data.fold_name(rescan.batch) = pdl1_data.fold_name(control.batch)
    );
END
$$;

-- Each control slide: passed, failed, overridden or awaited. It applies to its batch until a
-- rescan of the same role and batch replaces it. A batch is a staining run, so the control applies to all of
-- its slides, whatever their assay.
CREATE OR REPLACE VIEW pdl1_data.registered_controls AS
SELECT
    control.slide_id AS control_id, control.slide AS control, control.control_role, control.assay,
    pdl1_data.fold_name(control.batch) AS batch,
    CASE
        WHEN control_holds.causes IS NOT NULL THEN 'failed'
        WHEN checks.is_evaluated IS NOT TRUE THEN 'awaited'
        WHEN checks.all_passed THEN 'passed'
        ELSE 'overridden'
    END AS verdict,
    CASE
        WHEN control_holds.causes IS NOT NULL THEN control_holds.message
        WHEN checks.is_evaluated THEN NULL
        WHEN checks.is_read THEN 'It has no accepted baseline: if it looks right, accept it with `pdl1 qc baseline`.'
        ELSE coalesce(
            (SELECT 'It was rejected. ' || min(reason) FROM pdl1_data.results
            WHERE slide_id = control.slide_id AND outcome = 'rejected'),
            'It has not been read yet.'
        )
    END AS message,
    control_holds.causes
FROM pdl1_data.slides AS control
CROSS JOIN LATERAL (
    SELECT
        bool_and(passed) AS all_passed,
        bool_or(asset = 'control_reading') AS is_read,
        bool_or(asset = 'stain_quality') AND bool_or(
            check_name = CASE control.control_role WHEN 'positive' THEN 'control_strength' ELSE 'control_is_clear' END
        ) AS is_evaluated
    FROM pdl1_data.check_results
    WHERE slide_id = control.slide_id AND asset IN ('stain_quality', 'control_reading')
) AS checks
CROSS JOIN LATERAL (
    SELECT (array_agg(message ORDER BY tier, cause))[1] AS message, string_agg(cause, ', ' ORDER BY cause) AS causes
    FROM pdl1_data.direct_holds
    WHERE slide_id = control.slide_id
        AND cause NOT IN (SELECT cause FROM pdl1_data.lifted_holds WHERE slide_id = control.slide_id)
) AS control_holds
WHERE control.control_role IS NOT NULL AND NOT (
    EXISTS (SELECT FROM pdl1_data.possible_rescans WHERE slide_id = control.slide_id OFFSET 0)
    AND pdl1_data.is_replaced_control(control.slide_id)
);

CREATE OR REPLACE VIEW pdl1_data.batch_controls AS
SELECT * FROM pdl1_data.registered_controls
UNION ALL
SELECT control_id, split_part(control_id, '/', -1), control_role, assay, batch, 'awaited', message, NULL
FROM (SELECT DISTINCT pdl1_data.fold_name(details ->> 'batch') AS batch FROM pdl1_data.manifest_rows WHERE slide_id IS NULL) AS named,
    pdl1_data.list_awaited_controls(batch);

-- The controls of one batch. Each row with a `kind` is a hold on its patients' slides.
CREATE OR REPLACE FUNCTION pdl1_data.list_batch_controls(batch_name text)
RETURNS TABLE (control_role text, verdict text, kind text, cause text, tier integer, message text)
LANGUAGE plpgsql STABLE STRICT SECURITY DEFINER SET search_path = pg_catalog SET plan_cache_mode = force_generic_plan ROWS 1 AS $$
#variable_conflict use_column
BEGIN RETURN QUERY
    SELECT
        control_role, verdict,
        CASE verdict WHEN 'failed' THEN 'control' WHEN 'awaited' THEN 'awaiting_control' END,
        'control ' || control_id || ' ' || verdict || coalesce(': ' || causes, ' after failure ' || failure_count, ''),
        CASE verdict WHEN 'failed' THEN -1 ELSE 99 END,
        'Batch ' || batch_name || CASE verdict WHEN 'failed' THEN ' failed on' ELSE ' waits for' END
            || ' its ' || control_role || ' control, ' || control || '. ' || message
    FROM pdl1_data.batch_controls
    LEFT JOIN pdl1_data.withdrawn_control_failures AS failures ON failures.slide_id = control_id
    WHERE batch = pdl1_data.fold_name(batch_name);
END
$$;

-- A file inherits the manifest rows of the scan that it overwrites, so that no batch loses its control.
CREATE OR REPLACE FUNCTION pdl1_data.list_inherited_holds(scan_id text)
RETURNS TABLE (cause text, message text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog SET plan_cache_mode = force_generic_plan ROWS 1 AS $$
#variable_conflict use_column
BEGIN RETURN QUERY
    SELECT 'saved over',
        'It was saved over another scan, and may not be of that scan''s patient. Give its patient in a new manifest or, '
        'if it is a rescan, say so with `pdl1 qc supersede`.'
    FROM pdl1_data.slides
    WHERE slide_id = scan_id AND patient IS NOT NULL AND control_role IS NULL
        AND NOT EXISTS (SELECT FROM pdl1_data.declared_rescans WHERE rescan_id = scan_id)
        AND EXISTS (
            SELECT FROM pdl1_data.manifest_rows
            WHERE slide_id = scan_id AND inherited AND coalesce(details ->> 'patient', details ->> 'replaces') IS NOT NULL
        )
        AND NOT EXISTS (
            SELECT FROM pdl1_data.manifest_rows
            WHERE slide_id = scan_id AND NOT inherited AND (details ? 'patient' OR details ->> 'replaces' IS NOT NULL)
        )
    UNION ALL
    -- These inherited values change the score, its control, its case, or which reads it is compared with.
    -- They are right for a rescan, except for the pixel size, since a rescan may have another magnification.
    SELECT 'inherited ' || key,
        'It was saved over another scan, and has that scan''s `' || key || '`, ' || value
        || '. Confirm or correct that column in a new manifest.'
    FROM pdl1_data.slides
    CROSS JOIN LATERAL (
        VALUES ('mpp', manifest_mpp::text), ('name', nullif(name, file_stem)),
            ('assay', nullif(manifest_assay, offered_assay)), ('control_tissue', nullif(control_tissue, 'present')),
            ('batch', batch), ('accession', accession)
    ) AS columns (key, value)
    WHERE slide_id = scan_id AND value IS NOT NULL AND control_role IS NULL
        AND (key = 'mpp' OR NOT EXISTS (SELECT FROM pdl1_data.declared_rescans WHERE rescan_id = scan_id))
        AND NOT EXISTS (
            SELECT FROM pdl1_data.manifest_rows
            WHERE slide_id = slides.slide_id AND NOT inherited
                AND (details ? key OR key <> 'mpp' AND details ->> 'replaces' IS NOT NULL)
        );
END
$$;

-- All holds of a slide. Those of the lowest `tier` are reported. Each kind needs a test under `suspect` below too.
CREATE OR REPLACE VIEW pdl1_data.holds AS
SELECT *, false AS is_from_batch FROM (
    SELECT * FROM pdl1_data.direct_holds
    UNION ALL
    SELECT slide_id, 'no_score', 'no score', 50, reason
    FROM pdl1_data.active_scores JOIN pdl1_data.slides USING (slide_id)
    WHERE is_primary AND value IS NULL AND NOT provisional AND control_role IS NULL
    UNION ALL
    SELECT slide_id, 'superseded', 'superseded', -5, 'Superseded by the rescan ' || rescan_id || '.'
    FROM pdl1_data.superseded_slides
    UNION ALL
    SELECT slide_id, 'unclear_rescan', 'unclear rescan', -4,
        'The manifest says that it replaces a scan whose name fits several, or only one of another assay. '
        'Give that scan''s slide_id instead.'
    FROM pdl1_data.slides
    WHERE replaces IS NOT NULL
        AND EXISTS (SELECT FROM pdl1_data.list_rescan_candidates(slides.slide_id) WHERE NOT is_unambiguous OFFSET 0)
    UNION ALL
    SELECT slide_id, 'overwritten', 'overwritten', -3,
        'Another file was saved over this scan, so its score can no longer be checked. If that is its rescan, '
        'say so with `pdl1 qc supersede`. If it is still needed, offer the original scan again.'
    FROM pdl1_data.slides WHERE overwritten
    UNION ALL
    SELECT slide_id, 'saved_over', cause, -3, message
    FROM (SELECT DISTINCT slide_id FROM pdl1_data.manifest_rows WHERE inherited) AS inheritors, pdl1_data.list_inherited_holds(slide_id)
) AS own_holds
UNION ALL
SELECT slide_id, kind, cause, tier, message, true FROM pdl1_data.slides, pdl1_data.list_batch_controls(batch)
WHERE kind IS NOT NULL AND slides.control_role IS NULL;

CREATE OR REPLACE VIEW pdl1_data.open_holds AS
SELECT holds.* FROM pdl1_data.holds
LEFT JOIN LATERAL (
    SELECT cause FROM pdl1_data.lifted_holds WHERE slide_id = holds.slide_id AND cause = holds.cause LIMIT 1
) AS lifted ON true
WHERE lifted.cause IS NULL;

-- With the columns that users filter by, so that a query about one patient evaluates only their slides.
CREATE OR REPLACE VIEW pdl1_data.evaluated_slides AS
SELECT
    slide_id, slide, path, assay, patient, batch, site, cohort, specimen_type, control_role, overwritten, registered_at,
    CASE
        WHEN kind IS NULL THEN 'scored'
        WHEN kind = 'rejected' THEN 'rejected'
        WHEN kind IN ('unfinished', 'awaiting_control', 'awaiting_regions', 'awaiting_review') THEN 'waiting'
        ELSE 'held'
    END AS status,
    CASE kind
        WHEN 'unfinished' THEN coalesce(failure, CASE
            WHEN EXISTS (SELECT FROM pdl1_data.cell_edits WHERE slide_id = evaluated.slide_id OFFSET 0)
                THEN 'Not yet scored with its latest cell labels. Finish the review, or run `pdl1 rescore`.'
            ELSE 'Not yet scored and checked.'
        END)
        WHEN 'awaiting_review' THEN concat_ws(
            ' ', score_reason, 'Review its cells in the viewer, or with `pdl1 cells sample` and `pdl1 cells import`.'
        )
        WHEN 'rejected' THEN stop_reason
        WHEN 'awaiting_regions' THEN stop_reason
        ELSE coalesce(hold_reason, score_reason)
    END AS reason,
    kind,
    CASE WHEN kind IS NULL OR kind = 'awaiting_review' THEN provisional_value END AS provisional_value,
    accession, block, scanner, stainer, antibody_lot, control
FROM (
    SELECT
        slides.*, stop_reason, hold_reason,
        score.reason AS score_reason, CASE WHEN score.provisional THEN score.value END AS provisional_value, control,
        CASE
            WHEN hold_kind = 'superseded' THEN hold_kind
            WHEN stop_outcome = 'rejected' THEN 'rejected'
            WHEN hold_kind NOT IN ('awaiting_control', 'no_score') THEN hold_kind
            WHEN stop_outcome = 'waiting' THEN 'awaiting_regions'
            WHEN score.score_id IS NULL OR staining.slide_id IS NULL OR awaits_check
                OR (slides.control_role IS NOT NULL AND NOT EXISTS (
                    SELECT FROM pdl1_data.results WHERE slide_id = slides.slide_id AND asset = 'control_reading' OFFSET 0
                ))
                THEN 'unfinished'
            -- A control is judged by its staining, so it needs no review.
            WHEN hold_kind IS NULL AND score.provisional AND slides.control_role IS NULL THEN 'awaiting_review'
            ELSE hold_kind
        END AS kind
    FROM pdl1_data.slides
    LEFT JOIN (SELECT * FROM pdl1_data.active_scores WHERE is_primary) AS score USING (slide_id)
    -- Only a slide that may have a hold of its own, or a result that is not final, needs the lookups of `details`.
    -- As a join condition, each test uses an index for a few slides and a hash table for many.
    LEFT JOIN (SELECT true AS is_suspect OFFSET 0) AS suspect ON overwritten OR replaces IS NOT NULL
        OR EXISTS (SELECT FROM pdl1_data.check_results WHERE slide_id = slides.slide_id AND NOT passed)
        OR EXISTS (SELECT FROM pdl1_data.decisions WHERE slide_id = slides.slide_id AND action IN ('hold', 'supersede'))
        OR EXISTS (SELECT FROM pdl1_data.manifest_rows WHERE slide_id = slides.slide_id AND inherited)
        OR EXISTS (SELECT FROM pdl1_data.scores WHERE slide_id = slides.slide_id AND value IS NULL AND is_primary)
        OR EXISTS (
            SELECT FROM pdl1_data.results
            WHERE slide_id = slides.slide_id AND (outcome IN ('rejected', 'waiting') OR awaits_check)
        )
        OR EXISTS (
            SELECT FROM pdl1_data.slides AS rescan
            WHERE pdl1_data.fold_name(rescan.replaces) = ANY(slides.name_keys) AND rescan.replaces IS NOT NULL
        )
    LEFT JOIN (SELECT slide_id FROM pdl1_data.results WHERE asset = 'stain_quality') AS staining USING (slide_id)
    -- `overridden` means that a control has not passed, so a scored slide was released without it.
    LEFT JOIN LATERAL (
        SELECT CASE
            WHEN bool_or(verdict <> 'passed') THEN 'overridden'
            WHEN bool_or(control_role = 'positive') THEN 'passed'
            ELSE 'none'
        END AS control
        FROM pdl1_data.list_batch_controls(slides.batch)
    ) AS controls ON true
    LEFT JOIN LATERAL (
        SELECT * FROM (
            SELECT
                min(outcome) FILTER (WHERE outcome IN ('rejected', 'waiting')) AS stop_outcome,
                (array_agg(reason ORDER BY outcome) FILTER (WHERE outcome IN ('rejected', 'waiting')))[1] AS stop_reason,
                bool_or(awaits_check) AS awaits_check
            FROM pdl1_data.results WHERE slide_id = slides.slide_id AND (outcome IN ('rejected', 'waiting') OR awaits_check)
        ) AS progress
        LEFT JOIN (
            SELECT min(kind) AS hold_kind, string_agg(message, ' ' ORDER BY cause) AS hold_reason
            FROM pdl1_data.open_holds WHERE slide_id = slides.slide_id AND (NOT is_from_batch OR control = 'overridden')
            GROUP BY tier ORDER BY tier LIMIT 1
        ) AS hold ON true
        WHERE is_suspect OR control = 'overridden'
        OFFSET 0
    ) AS details ON true
) AS evaluated;

CREATE OR REPLACE VIEW pdl1_data.evaluated_statuses AS
SELECT slide_id, status, reason, kind FROM pdl1_data.evaluated_slides;

-- The latest signature of each slide and measure. It outlives a new score, but lapses on a change of assay.
-- A control or a superseded scan has none. `causes` lists the holds that were open at signing.
CREATE OR REPLACE VIEW pdl1_data.current_signatures AS
SELECT slide_id, signatures.* FROM pdl1_data.slides CROSS JOIN LATERAL (
    SELECT DISTINCT ON (measure)
        value AS final_value, person AS signed_by, decided_at AS signed_at, decision_id AS signature_id,
        -- An upgrade cannot name the measure of a signature from before its assay's first score.
        coalesce(
            decisions.measure,
            (SELECT min(measure) FROM pdl1_data.scores WHERE slide_id = slides.slide_id AND is_primary)
        ) AS measure,
        score_text AS final_text, category AS final_category,
        low AS final_low, high AS final_high, high_excluded AS final_high_excluded, reason, score_id, causes
    FROM pdl1_data.decisions
    WHERE slide_id = slides.slide_id AND action = 'sign' AND assay_revision = slides.assay_revision
        AND NOT EXISTS (SELECT FROM pdl1_data.superseded_slides WHERE slide_id = decisions.slide_id OFFSET 0)
    ORDER BY measure, signature_id DESC
) AS signatures
WHERE control_role IS NULL;
