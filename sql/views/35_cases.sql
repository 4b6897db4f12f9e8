-- These views alone decide a case's result. A case is the slides of one accession, whatever its letter case.

-- Every file of a case, including those that a manifest names and that are not registered. `is_replaced` marks a scan
-- whose glass slide counts through another scan of the same case.
CREATE OR REPLACE VIEW pdl1_data.case_files AS
SELECT
    pdl1_data.fold_name(accession) AS accession_key, slide_id, slide, block, patient, assay, status, reason,
    (kind IS NOT DISTINCT FROM 'superseded' OR scanner IS NOT NULL) AND EXISTS (
        SELECT FROM pdl1_data.slides AS other
        WHERE pdl1_data.fold_name(other.accession) = pdl1_data.fold_name(slides.accession) AND other.accession IS NOT NULL
            AND (kind = 'superseded'
                OR other.slide = slides.slide AND pdl1_data.fold_name(other.scanner) <> pdl1_data.fold_name(slides.scanner))
            AND other.slide_id <> slides.slide_id
            AND other.slide_id = pdl1_data.find_canonical_scan(slides.slide_id)
    ) AS is_replaced,
    control
FROM pdl1_data.evaluated_slides AS slides
WHERE accession IS NOT NULL AND control_role IS NULL
UNION ALL
SELECT
    accession_key, NULL, coalesce(details ->> 'name', split_part(file, '/', -1)), details ->> 'block',
    details ->> 'patient', coalesce(details ->> 'assay', submitted_assay),
    CASE WHEN problem IS NOT NULL THEN 'rejected' WHEN duplicate_of IS NOT NULL THEN 'duplicate' ELSE 'waiting' END,
    coalesce(
        problem, 'Its file is only a copy of ' || duplicate_of || '.',
        'Its scan has not arrived. If it will not, write `none` as its accession in the manifest and import that again.'
    ),
    EXISTS (
        SELECT FROM pdl1_data.slides
        WHERE pdl1_data.fold_name(accession) = accession_key AND accession IS NOT NULL
            AND pdl1_data.fold_name(replaces) = ANY(files.name_keys)
    ),
    NULL
FROM (
    SELECT DISTINCT pdl1_data.fold_name(details ->> 'accession') AS accession_key, file_key
    FROM pdl1_data.manifest_rows WHERE slide_id IS NULL AND pdl1_data.fold_name(details ->> 'accession') IS NOT NULL
) AS named
CROSS JOIN LATERAL (SELECT * FROM pdl1_data.awaited_files WHERE file_key = named.file_key OFFSET 0) AS files
WHERE pdl1_data.fold_name(details ->> 'accession') = accession_key AND details ->> 'control_role' IS NULL;

CREATE OR REPLACE VIEW pdl1_data.case_mentions AS
SELECT accession, patient, pdl1_data.fold_name(accession) AS accession_key, 1 AS precedence, slide_id AS mention_id,
    registered_at AS mentioned_at
FROM pdl1_data.slides WHERE accession IS NOT NULL AND control_role IS NULL
UNION ALL
SELECT details ->> 'accession', details ->> 'patient', pdl1_data.fold_name(details ->> 'accession'), 2, row_id::text, imported_at
FROM pdl1_data.manifest_rows WHERE slide_id IS NULL
UNION ALL
SELECT accession, patient, pdl1_data.fold_name(accession), 3, signature_id::text, signed_at FROM pdl1_data.case_signatures;

-- One mention stands for its case. Unlike an aggregate, it lets a filter by accession or patient use an index.
CREATE OR REPLACE VIEW pdl1_data.cases AS
SELECT accession, patient, accession_key FROM pdl1_data.case_mentions AS mention
WHERE accession_key IS NOT NULL AND (precedence, mention_id) = (
    SELECT precedence, mention_id FROM pdl1_data.case_mentions WHERE accession_key = mention.accession_key
    ORDER BY precedence, patient IS NULL, accession, mentioned_at DESC, mention_id LIMIT 1
);

-- One row for each case, assay and measure. `files` has its rows of case_files, with their usable scores.
CREATE OR REPLACE VIEW pdl1_data.evaluated_cases AS
SELECT cases.*, results.* FROM pdl1_data.cases CROSS JOIN LATERAL (
    WITH all_files AS MATERIALIZED (SELECT * FROM pdl1_data.case_files WHERE accession_key = cases.accession_key),
    reported_measures AS (
        SELECT assay, measure FROM all_files LEFT JOIN pdl1_data.assays USING (assay)
        LEFT JOIN unnest(measures) AS measure ON true
        WHERE NOT is_replaced AND (assay IS NOT NULL OR NOT EXISTS (SELECT FROM all_files WHERE assay IS NOT NULL))
        UNION
        -- A review of the cells may add a measure to a slide.
        SELECT all_files.assay, measure FROM all_files
        CROSS JOIN LATERAL (SELECT measure FROM pdl1_data.active_scores WHERE slide_id = all_files.slide_id OFFSET 0) AS scores
        WHERE NOT is_replaced AND measure <> 'positive_probability'
        UNION
        SELECT assay, measure FROM pdl1_data.case_signatures WHERE pdl1_data.fold_name(accession) = cases.accession_key
    ),
    -- A file whose assay is not yet known may be of any.
    files AS (
        SELECT
            reported.assay, reported.measure, case_rule, slide_id, slide, block, status, is_replaced, control, score.*,
            coalesce(all_files.reason, CASE WHEN value IS NULL THEN 'It has no usable value of this measure.' END) AS reason,
            concat_ws(' ', 'block ' || block, CASE WHEN block IS NULL THEN slide ELSE '(' || slide || ')' END) AS label,
            value IS NOT NULL AND (case_rule = 'weighted_mean' OR row_number() OVER (
                PARTITION BY reported.assay, reported.measure ORDER BY value DESC NULLS LAST, block, slide_id
            ) = 1) AS contributes
        FROM reported_measures AS reported
        LEFT JOIN pdl1_data.assays USING (assay)
        JOIN all_files ON (all_files.assay <> reported.assay) IS NOT TRUE
        LEFT JOIN LATERAL (
            SELECT
                value, category, ci_low, ci_high, borderline, reviewed,
                coalesce((scored.facts ->> 'denominator')::float8, (roi.facts ->> 'roi_mm2')::float8) AS weight,
                scored.asset || ' ' || (scores.provenance -> scored.asset ->> 'version') || ', pdl1-assets '
                    || (scores.provenance -> scored.asset ->> 'software') AS method_version,
                EXISTS (SELECT FROM pdl1_data.outdated_scores WHERE score_id = scores.score_id OFFSET 0) AS outdated,
                (totals.facts ->> 'tumor_positive')::integer + (totals.facts ->> 'tumor_negative')::integer AS tumor_cells,
                (totals.facts ->> 'tumor_positive')::integer AS positive_tumor_cells,
                (totals.facts ->> 'immune_positive')::integer AS positive_immune_cells
            FROM pdl1_data.usable_scores AS scores
            JOIN pdl1_data.results AS scored USING (score_id)
            LEFT JOIN pdl1_data.results AS roi ON (roi.slide_id, roi.asset) = (scores.slide_id, 'roi_mask')
            LEFT JOIN pdl1_data.results AS totals ON (totals.slide_id, totals.asset) = (scores.slide_id, 'cell_totals')
            WHERE scores.slide_id = all_files.slide_id AND scores.measure = reported.measure
                AND status = 'scored' AND NOT is_replaced
            OFFSET 0
        ) AS score ON true
    ),
    summaries AS (
        SELECT
            assay, measure,
            count(*) FILTER (WHERE NOT is_replaced) AS slide_count, count(value) AS usable_count,
            string_agg(label, ', ' ORDER BY label) FILTER (WHERE status = 'waiting' AND NOT is_replaced) AS awaited,
            string_agg(label || ': ' || replace(status, 'scored', 'no value'), ', ' ORDER BY label)
                FILTER (WHERE value IS NULL AND NOT is_replaced) AS left_out,
            count(DISTINCT category) FILTER (WHERE category <> 'indeterminate') > 1 AS blocks_disagree,
            bool_or(category = 'indeterminate') AS is_indeterminate,
            -- The order is from the best assured to the least.
            (ARRAY['passed', 'none', 'overridden'])[
                max(array_position(ARRAY['passed', 'none', 'overridden'], control)) FILTER (WHERE value IS NOT NULL)
            ] AS control,
            string_agg(DISTINCT method_version, '; ') AS method_version,
            bool_or(outdated) AS outdated, bool_and(reviewed) AS reviewed,
            jsonb_agg(
                jsonb_build_array(slide_id, block, status, value, category, control) ORDER BY slide_id, label
            ) FILTER (WHERE NOT is_replaced) AS signed_state,
            jsonb_agg(files ORDER BY block, slide, slide_id) AS files
        FROM files GROUP BY assay, measure
    ),
    statuses AS (
        SELECT *, CASE
            WHEN patient_count > 1 THEN 'conflict'
            WHEN awaited IS NOT NULL THEN 'waiting'
            WHEN coalesce(usable_count, 0) = 0 THEN 'held'
            WHEN left_out IS NOT NULL THEN 'partial'
            ELSE 'scored'
        END AS status
        FROM reported_measures
        LEFT JOIN pdl1_data.assays USING (assay)
        LEFT JOIN LATERAL (
            SELECT slide_count, usable_count, awaited, left_out, blocks_disagree, is_indeterminate, control,
                method_version, outdated, reviewed, signed_state, files
            FROM summaries
            WHERE (assay, measure) IS NOT DISTINCT FROM (reported_measures.assay, reported_measures.measure)
        ) AS summary ON true
        CROSS JOIN (
            SELECT count(DISTINCT pdl1_data.fold_name(patient)) AS patient_count FROM all_files WHERE NOT is_replaced
        ) AS patients
    )
    SELECT
        assay, measure, clone, case_rule, status,
        CASE status
            WHEN 'conflict' THEN 'Its slides belong to ' || patient_count || ' patients. Correct the manifest.'
            WHEN 'waiting' THEN 'It waits for ' || awaited || '.'
            WHEN 'held' THEN coalesce('No slide is usable: ' || left_out || '.', 'It no longer has a slide of this assay.')
            WHEN 'partial' THEN 'The value leaves out ' || left_out || '.'
        END AS reason,
        value,
        CASE WHEN value IS NULL THEN NULL WHEN is_indeterminate THEN 'indeterminate' ELSE coalesce(
            category,
            scales -> measure -> 'categories' ->> (
                SELECT count(*)::integer FROM jsonb_array_elements(scales -> measure -> 'cutoffs') AS cutoff
                WHERE cutoff::float8 <= combined.value
            )
        ) END AS category,
        ci_low, ci_high, borderline, tumor_cells, positive_tumor_cells, positive_immune_cells,
        coalesce(slide_count, 0)::integer AS slide_count, coalesce(usable_count, 0)::integer AS usable_count,
        coalesce(blocks_disagree, false) AS blocks_disagree, control, method_version, outdated, reviewed,
        encode(sha256(convert_to(
            jsonb_build_array(pdl1_data.fold_name(cases.patient), status, value, signed_state)::text, 'UTF8'
        )), 'hex') AS fingerprint,
        coalesce(files, '[]') AS files
    FROM statuses
    -- A single contributing slide gives the case its own value, category and interval.
    CROSS JOIN LATERAL (
        SELECT
            -- Rounding keeps a mean of values on a cut-off from falling just under it.
            CASE WHEN count(*) = 1 THEN min(value) ELSE round((sum(value * weight) / nullif(sum(weight), 0))::numeric, 9)::float8 END
                AS value,
            CASE WHEN count(*) = 1 THEN min(category) END AS category,
            CASE WHEN count(*) = 1 THEN min(ci_low) END AS ci_low,
            CASE WHEN count(*) = 1 THEN min(ci_high) END AS ci_high,
            CASE WHEN count(*) = 1 THEN bool_or(borderline) END AS borderline,
            sum(tumor_cells)::integer AS tumor_cells, sum(positive_tumor_cells)::integer AS positive_tumor_cells,
            sum(positive_immune_cells)::integer AS positive_immune_cells
        FROM files
        WHERE (assay, measure) = (statuses.assay, statuses.measure) AND contributes
            AND statuses.status IN ('scored', 'partial')
    ) AS combined
) AS results;

CREATE OR REPLACE VIEW pdl1_data.signed_cases AS
SELECT cases.*, signature.* FROM pdl1_data.evaluated_cases AS cases
LEFT JOIN LATERAL (
    SELECT
        signature_id, final_value, final_category, final_text, signed_by, signed_at, authenticated,
        reason AS signer_comment, fingerprint <> cases.fingerprint AS signature_outdated
    FROM pdl1_data.case_signatures
    WHERE (pdl1_data.fold_name(accession), assay, measure) = (cases.accession_key, cases.assay, cases.measure)
    ORDER BY signature_id DESC LIMIT 1
) AS signature ON true;

CREATE OR REPLACE VIEW public.case_results AS
SELECT
    accession, patient, assay, clone, measure, status, reason, value, category, ci_low, ci_high, borderline,
    final_value, final_category, final_text, signed_by, signed_at, authenticated, signature_outdated,
    case_rule AS rule, slide_count, usable_count, blocks_disagree, tumor_cells, positive_tumor_cells,
    positive_immune_cells, control, reviewed, method_version, outdated, signature_id
FROM pdl1_data.signed_cases;

COMMENT ON VIEW public.case_results IS 'The result of each case, for each assay and measure, with its latest signature.';
COMMENT ON COLUMN public.case_results.accession IS 'The case, from the manifest.';
COMMENT ON COLUMN public.case_results.patient IS 'From the manifest. With the status conflict, only one of its patients.';
COMMENT ON COLUMN public.case_results.assay IS 'Slides of different assays are never combined. NULL until a scan arrives, unless the manifest gives it.';
COMMENT ON COLUMN public.case_results.clone IS 'The antibody clone, as the assay states it.';
COMMENT ON COLUMN public.case_results.measure IS 'What the value measures.';
COMMENT ON COLUMN public.case_results.status IS 'scored: every slide is usable. partial: only some are. held: none is. waiting: a slide waits or has not arrived. conflict: its slides belong to several patients.';
COMMENT ON COLUMN public.case_results.reason IS 'Which slides it waits for or leaves out.';
COMMENT ON COLUMN public.case_results.value IS 'The algorithm''s value, in the measure''s unit. NULL unless the status is scored or partial.';
COMMENT ON COLUMN public.case_results.category IS 'The category of value, or indeterminate if that of a usable slide is. For the signed score, see final_category.';
COMMENT ON COLUMN public.case_results.ci_low IS 'The low end of the interval, if the value is that of one slide.';
COMMENT ON COLUMN public.case_results.ci_high IS 'The high end of that interval.';
COMMENT ON COLUMN public.case_results.borderline IS 'Whether that interval spans a cut-off.';
COMMENT ON COLUMN public.case_results.final_value IS 'The value that a pathologist last signed for the case. NULL for a range or not evaluable.';
COMMENT ON COLUMN public.case_results.final_category IS 'The category of the signed score, by the cut-offs at signing.';
COMMENT ON COLUMN public.case_results.final_text IS 'The signed score as text, such as 5%, <1% or not evaluable.';
COMMENT ON COLUMN public.case_results.signed_by IS 'Who signed it.';
COMMENT ON COLUMN public.case_results.signed_at IS 'When.';
COMMENT ON COLUMN public.case_results.authenticated IS 'Whether signed_by came from the login proxy.';
COMMENT ON COLUMN public.case_results.signature_outdated IS 'Whether the case''s patient, slides, statuses or values differ from those that were signed. NULL if it is unsigned.';
COMMENT ON COLUMN public.case_results.rule IS 'How the assay combines the usable slides: highest or weighted_mean.';
COMMENT ON COLUMN public.case_results.slide_count IS 'Its slides, including those that have not arrived, without controls and replaced scans.';
COMMENT ON COLUMN public.case_results.usable_count IS 'How many of them have a usable value.';
COMMENT ON COLUMN public.case_results.blocks_disagree IS 'Whether its usable slides fall in different categories.';
COMMENT ON COLUMN public.case_results.tumor_cells IS 'The tumour cells of the slides that give the value, as in cell_counts. NULL if the assay classes no cells.';
COMMENT ON COLUMN public.case_results.positive_tumor_cells IS 'How many of them are stained.';
COMMENT ON COLUMN public.case_results.positive_immune_cells IS 'The stained immune cells of the same slides.';
COMMENT ON COLUMN public.case_results.control IS 'The least assured among its usable slides: overridden, else none, else passed. See current_scores.';
COMMENT ON COLUMN public.case_results.reviewed IS 'Whether a reader''s answers on a sample of the cells are in the value of every usable slide.';
COMMENT ON COLUMN public.case_results.method_version IS 'The scoring step and its version, and the software version, behind its usable slides.';
COMMENT ON COLUMN public.case_results.outdated IS 'Whether an upgrade has since changed a method behind one of its usable slides.';
COMMENT ON COLUMN public.case_results.signature_id IS 'Unique to the case signature. `pdl1 qc sign --case --replaces` takes it.';
