-- Conditions that need an alert. Rows with one cause share an alert, which is raised after the delay in `patience`.
-- `detail` is sent to external services, so it holds only fixed text: a file name may identify a patient.
-- It reads the cache slide_summaries, which the caller must refresh first.
CREATE OR REPLACE VIEW pdl1_data.alert_conditions AS
WITH unusable AS MATERIALIZED (
    SELECT slide_id, slides.assay, batch, kind, batch_key, batch_state, is_signed
    FROM pdl1_data.slide_summaries JOIN pdl1_data.slides USING (slide_id)
    WHERE kind NOT IN ('unfinished', 'manual', 'superseded')
),
controls AS MATERIALIZED (
    SELECT
        control_id, assay, batch, verdict, is_read,
        CASE
            WHEN verdict = 'failed' THEN (
                SELECT message FROM pdl1_data.check_results
                WHERE slide_id = control_id AND NOT passed AND asset IN ('stain_quality', 'control_reading')
                ORDER BY tier, check_name LIMIT 1
            )
            WHEN is_read THEN 'It has no baseline: if it looks right, accept it with `pdl1 qc baseline`.'
            ELSE 'Its scan has not arrived, or cannot be read.'
        END AS message
    FROM (SELECT DISTINCT batch_key FROM unusable WHERE batch_state IS NOT NULL) AS batches,
    LATERAL (SELECT * FROM pdl1_data.batch_controls WHERE batch = batch_key OFFSET 0) AS batch_controls, LATERAL (
        SELECT count(*) > 0 AS is_read FROM pdl1_data.results
        WHERE slide_id = control_id AND asset = 'control_reading' AND outcome = 'computed'
    ) AS reading
    WHERE verdict IN ('failed', 'awaited')
),
batch_conditions AS (
    SELECT DISTINCT ON (slide_id)
        CASE verdict WHEN 'failed' THEN 'batch_failed' ELSE 'batch_waits' END AS kind,
        batch_key AS about, unusable.assay, unusable.batch, slide_id, NULL AS path, message AS detail,
        CASE WHEN verdict = 'failed' OR is_read THEN interval '0' ELSE interval '2 hours' END AS patience
    FROM unusable
    JOIN controls ON controls.batch = batch_key
    WHERE CASE verdict WHEN 'failed' THEN kind = 'control' OR slide_id = control_id ELSE kind = 'awaiting_control' END
    ORDER BY slide_id, patience, control_id
),
-- `error_code` is an ErrorCode of domain/errors.py. The texts are part of the cause: an edit raises open alerts again.
rejections AS (
    SELECT assay, slide_id, path,
        CASE error_code
            WHEN 'pixel_size' THEN
                'The pixel size is not stated, or does not fit. Give it in the manifest''s mpp column, or scan again.'
            WHEN 'damaged' THEN 'The file is damaged or incomplete. Copy it again.'
            WHEN 'unreadable' THEN 'The file cannot be read. Check its permissions and its disk.'
            ELSE 'The file is no brightfield scan that can be scored. Offer the scan of the PD-L1 slide.'
        END AS detail
    FROM (
        SELECT assay, slide_id, NULL AS path, error_code
        FROM unusable JOIN pdl1_data.results USING (slide_id) WHERE kind = 'rejected' AND outcome = 'rejected'
        UNION ALL
        SELECT assay, NULL, path, error_code FROM pdl1_data.other_files WHERE problem IS NOT NULL
        UNION
        SELECT assay, NULL, path, 'damaged' FROM pdl1_data.pending_inbox_files WHERE blocker = 'unreadable'
    ) AS rejected
)
SELECT DISTINCT ON (1, 2)
    concat_ws(' ', kind, assay, about) AS cause, coalesce(slide_id, path) AS subject,
    kind, assay, batch, slide_id, path, detail, patience
FROM (
    SELECT * FROM batch_conditions
    UNION ALL
    SELECT 'held', cause, assay, NULL, slide_id, NULL, message, '0'
    FROM unusable CROSS JOIN LATERAL (
        SELECT cause, CASE WHEN kind IN ('check', 'no_score', 'overwritten', 'saved_over') THEN message END AS message
        FROM pdl1_data.open_holds WHERE slide_id = unusable.slide_id ORDER BY tier, cause LIMIT 1
    ) AS first_hold
    WHERE kind NOT IN ('rejected', 'awaiting_control', 'awaiting_regions', 'awaiting_review')
        AND slide_id NOT IN (SELECT slide_id FROM batch_conditions)
    UNION ALL
    SELECT 'needs_regions', NULL, assay, NULL, slide_id, NULL, NULL, '1 hour' FROM unusable WHERE kind = 'awaiting_regions'
    UNION ALL
    -- Waiting for a review is routine, so only a backlog is reported.
    SELECT 'needs_review', NULL, assay, NULL, slide_id, NULL, NULL, '3 days' FROM unusable
    WHERE kind = 'awaiting_review' AND NOT is_signed
    UNION ALL
    SELECT 'rejected', detail, assay, NULL, slide_id, path, detail, '0' FROM rejections
    UNION ALL
    SELECT 'scoring_fails', NULL, assay, NULL, slide_id, NULL, NULL, '0' FROM pdl1_data.slides WHERE failures > 0
    UNION ALL
    SELECT 'not_imported', kind, assay, NULL, NULL, path, kind, '0' FROM pdl1_data.inbox_files
    WHERE outcome = 'rejected' AND signature IS NOT NULL
    UNION ALL
    SELECT 'not_imported', kind, assay, NULL, NULL, path, kind, '2 hours' FROM pdl1_data.pending_inbox_files
    WHERE blocker = 'no_slide'
    UNION ALL
    -- The directory name is not an assay, and may identify a patient, so it is omitted.
    SELECT 'out_of_reach', NULL, NULL, NULL, NULL, path, NULL, '0' FROM pdl1_data.pending_inbox_files WHERE blocker = 'obstacle'
) AS problems
WHERE assay IS NULL OR assay NOT LIKE 'demo-%'
ORDER BY 1, 2;

CREATE OR REPLACE VIEW public.alerts AS
SELECT
    alert_id, raised_at, kind, assay, title, body,
    EXISTS (SELECT FROM pdl1_data.problems WHERE alert_id = raised_alerts.alert_id AND resolved_at IS NULL) AS is_open,
    sent.delivered_at, coalesce(sent.attempts, 0) AS attempts, sent.undelivered_to
FROM pdl1_data.raised_alerts
LEFT JOIN (
    SELECT
        alert_id, min(delivered_at) AS delivered_at, sum(attempts) AS attempts,
        string_agg(target, ', ' ORDER BY target) FILTER (WHERE delivered_at IS NULL) AS undelivered_to
    FROM pdl1_data.deliveries GROUP BY alert_id
) AS sent USING (alert_id);

COMMENT ON VIEW public.alerts IS 'The outbox: one alert for each cause, as it was sent. None names a patient, a slide or a file.';
COMMENT ON COLUMN public.alerts.alert_id IS 'The number in its title. alert_slides lists what it is about.';
COMMENT ON COLUMN public.alerts.raised_at IS 'When it was written.';
COMMENT ON COLUMN public.alerts.kind IS 'batch_failed, batch_waits, held, needs_regions, needs_review, rejected, not_imported, out_of_reach, scoring_fails, run_failed or disk_low.';
COMMENT ON COLUMN public.alerts.assay IS 'The assay that it concerns, if one.';
COMMENT ON COLUMN public.alerts.title IS 'What happened.';
COMMENT ON COLUMN public.alerts.body IS 'Why, to which slides, and what to do.';
COMMENT ON COLUMN public.alerts.is_open IS 'Whether its cause still stands.';
COMMENT ON COLUMN public.alerts.delivered_at IS 'When it first reached a target of PDL1_ALERT_URLS.';
COMMENT ON COLUMN public.alerts.attempts IS 'How often it was sent, over all targets.';
COMMENT ON COLUMN public.alerts.undelivered_to IS 'The targets that have not taken it yet, as `pdl1 doctor` names them.';

CREATE OR REPLACE VIEW public.alert_slides AS
SELECT
    alert_id, slides.slide, coalesce(slides.path, problems.path) AS path, resolved_at,
    slide_id, slides.patient, slides.batch
FROM pdl1_data.problems LEFT JOIN pdl1_data.slides USING (slide_id)
WHERE alert_id IS NOT NULL AND (slide_id IS NOT NULL OR problems.path IS NOT NULL);

COMMENT ON VIEW public.alert_slides IS 'The slides and files behind each alert, by name.';
COMMENT ON COLUMN public.alert_slides.alert_id IS 'The alert.';
COMMENT ON COLUMN public.alert_slides.slide IS 'The slide''s name. NULL for a file that is no slide.';
COMMENT ON COLUMN public.alert_slides.path IS 'The path at which the file was submitted.';
COMMENT ON COLUMN public.alert_slides.resolved_at IS 'When the cause stopped applying to it.';
COMMENT ON COLUMN public.alert_slides.slide_id IS 'Unique to the slide. An alert gives its last 12 characters.';
COMMENT ON COLUMN public.alert_slides.patient IS 'From the manifest.';
COMMENT ON COLUMN public.alert_slides.batch IS 'The staining run, from the manifest.';
