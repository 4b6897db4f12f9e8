-- The slides that an annotation file names. A file directly in the assay's directory may name any slide of the assay.
CREATE OR REPLACE VIEW pdl1_data.annotation_targets AS
SELECT
    files.file_key, slides.slide_id,
    EXISTS (
        SELECT FROM pdl1_data.results
        WHERE slide_id = slides.slide_id AND asset = 'slide_metadata' AND outcome = 'computed'
    ) AS is_measured
FROM pdl1_data.inbox_files AS files
JOIN (
    SELECT slide_id, assay, path, unnest(ARRAY[slide_id, slide, file_stem, split_part(path, '/', -1)]) AS name
    FROM pdl1_data.slides WHERE NOT overwritten
) AS slides USING (name)
WHERE files.kind = 'annotation' AND files.pending_since IS NOT NULL
    AND (starts_with(slides.path, files.folder || '/') OR files.is_at_top AND slides.assay = files.assay);

-- The files that have not been processed since their last change, and what blocks each.
CREATE OR REPLACE VIEW pdl1_data.pending_inbox_files AS
SELECT
    *,
    CASE WHEN blocker = 'unreadable' THEN 'rejected' ELSE 'waiting' END AS status,
    CASE blocker
        WHEN 'obstacle' THEN obstacle
        WHEN 'unreadable' THEN 'Reading it broke off ' || attempts || ' times. Copy or export it anew.'
        WHEN 'manifest' THEN 'The manifest in its folder was rejected: see the view inbox. Correct or remove that.'
        WHEN 'no_slide' THEN 'It waits for a scan of the same name in its folder, or in one below.'
        ELSE 'In the inbox. It is taken up once it has stopped changing.'
    END AS reason
FROM (
    SELECT
        files.*,
        CASE
            WHEN obstacle IS NOT NULL THEN 'obstacle'
            WHEN attempts >= 8 THEN 'unreadable'
            WHEN kind IN ('scan', 'dicom') AND EXISTS (
                SELECT FROM pdl1_data.inbox_files AS manifest
                WHERE manifest.outcome = 'rejected' AND manifest.kind = 'manifest' AND manifest.signature IS NOT NULL
                    AND starts_with(files.path, manifest.folder || '/')
            ) THEN 'manifest'
            WHEN kind = 'annotation'
                AND file_key NOT IN (SELECT file_key FROM pdl1_data.annotation_targets WHERE is_measured)
                THEN 'no_slide'
        END AS blocker
    FROM pdl1_data.inbox_files AS files WHERE pending_since IS NOT NULL
) AS pending;

CREATE OR REPLACE VIEW pdl1_data.ready_inbox_files AS
SELECT * FROM pdl1_data.pending_inbox_files
WHERE blocker IS NULL AND (retry_at IS NULL OR retry_at <= clock_timestamp());
