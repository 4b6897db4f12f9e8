-- What manifests say of each file that is not a slide, by the rules of services/scoring/manifests.py: a row names the
-- end of the path, or a directory and any depth below it. Rows of a manifest beside the file take precedence.
CREATE OR REPLACE VIEW pdl1_data.unregistered_file_details AS
WITH files AS (
    SELECT path, file_stem FROM pdl1_data.other_files
    UNION
    SELECT path, name FROM pdl1_data.inbox_files WHERE pending_since IS NOT NULL AND kind IN ('scan', 'dicom')
)
SELECT path, jsonb_object_agg(key, value ORDER BY starts_with(path, regexp_replace(source, '[^/]*$', '')), row_id)
    AS details
FROM (
    SELECT path, row_id, source, details
    FROM (
        SELECT path, pdl1_data.fold_name(regexp_replace(path, '[^/]*$', '')) AS directory,
            unnest(ARRAY[pdl1_data.fold_name(file_stem), pdl1_data.fold_name(split_part(path, '/', -1))]) AS file_name
        FROM files
    ) AS names
    JOIN (
        SELECT row_id, source, details, split_part(pattern, '/', -1) AS file_name,
            regexp_replace(pattern, '^.*\*\*/|^([a-z]:)?[./]*/|[^/]*$', '', 'g') AS directory_suffix,
            coalesce(substring(pattern FROM '^(.*)\*\*/'), '') AS directory_prefix
        FROM pdl1_data.manifest_rows, pdl1_data.fold_name(replace(file, '\', '/')) AS pattern WHERE slide_id IS NULL
    ) AS waiting_rows USING (file_name)
    WHERE starts_with(directory, directory_prefix)
        AND right(directory, length(directory_suffix) + 1) = '/' || directory_suffix
    UNION ALL
    -- An unreadable file that was saved over a slide.
    SELECT path, row_id, source, details
    FROM pdl1_data.other_files JOIN pdl1_data.slides USING (path) JOIN pdl1_data.manifest_rows USING (slide_id)
    WHERE problem IS NOT NULL AND NOT overwritten
) AS matching_rows, jsonb_each(details)
GROUP BY path;

CREATE OR REPLACE VIEW public.slide_status AS
SELECT
    slides.slide, slides.path, slides.assay, fenced.status, slides.reason,
    (metadata.facts ->> 'mpp')::double precision AS mpp,
    (roi.facts ->> 'roi_mm2')::double precision AS roi_mm2,
    slides.slide_id, slides.patient, slides.batch, slides.site, slides.cohort, slides.specimen_type,
    slides.control_role, NULL::text AS duplicate_of,
    slides.accession, slides.block, coalesce(slides.scanner, metadata.facts ->> 'scanner') AS scanner,
    slides.stainer, slides.antibody_lot, slides.provisional_value
FROM pdl1_data.evaluated_slides AS slides
-- The planner would otherwise expect `status = 'scored'` to keep one slide in 200, and choose a quadratic join.
CROSS JOIN LATERAL (SELECT slides.status OFFSET 0) AS fenced
LEFT JOIN pdl1_data.results AS metadata ON (metadata.slide_id, metadata.asset) = (slides.slide_id, 'slide_metadata')
LEFT JOIN pdl1_data.results AS roi ON (roi.slide_id, roi.asset) = (slides.slide_id, 'roi_mask')
UNION ALL
SELECT
    coalesce(details ->> 'name', file_stem), path, coalesce(details ->> 'assay', assay), status, reason,
    NULL, NULL, NULL, details ->> 'patient', details ->> 'batch', details ->> 'site', details ->> 'cohort',
    details ->> 'specimen_type', details ->> 'control_role', duplicate_of,
    details ->> 'accession', details ->> 'block', details ->> 'scanner', details ->> 'stainer', details ->> 'antibody_lot',
    NULL
FROM (
    SELECT
        files.file_stem, files.path, files.assay,
        CASE WHEN files.problem IS NULL THEN 'duplicate' ELSE 'rejected' END AS status,
        coalesce(files.problem, 'The same content as ' || original.path || '.') AS reason, files.duplicate_of
    FROM pdl1_data.other_files AS files
    LEFT JOIN pdl1_data.slides AS original ON original.slide_id = files.duplicate_of
    UNION ALL
    SELECT name, path, assay, status, reason, NULL
    FROM pdl1_data.pending_inbox_files AS pending
    WHERE kind IN ('scan', 'dicom')
        AND NOT EXISTS (SELECT FROM pdl1_data.slides WHERE path = pending.path AND NOT overwritten)
        AND NOT EXISTS (SELECT FROM pdl1_data.other_files WHERE path = pending.path)
) AS files
LEFT JOIN pdl1_data.unregistered_file_details USING (path);

COMMENT ON VIEW public.slide_status IS 'One row for every submitted file, with its status.';
COMMENT ON COLUMN public.slide_status.slide IS 'The manifest''s name for the slide, else the file name without its suffix. Not unique.';
COMMENT ON COLUMN public.slide_status.path IS 'The path at which the file was submitted.';
COMMENT ON COLUMN public.slide_status.assay IS 'The assay that it is scored by.';
COMMENT ON COLUMN public.slide_status.status IS 'waiting, scored, held, rejected or duplicate.';
COMMENT ON COLUMN public.slide_status.reason IS 'Why it has this status or an indeterminate score, and what to do.';
COMMENT ON COLUMN public.slide_status.mpp IS 'The micrometres per pixel that were used.';
COMMENT ON COLUMN public.slide_status.roi_mm2 IS 'The area that is scored, in square millimetres.';
COMMENT ON COLUMN public.slide_status.slide_id IS 'Unique, and the Dagster partition key. NULL for a duplicate or an unreadable file.';
COMMENT ON COLUMN public.slide_status.patient IS 'From the manifest.';
COMMENT ON COLUMN public.slide_status.batch IS 'The staining run, from the manifest.';
COMMENT ON COLUMN public.slide_status.site IS 'From the manifest.';
COMMENT ON COLUMN public.slide_status.cohort IS 'From the manifest.';
COMMENT ON COLUMN public.slide_status.specimen_type IS 'From the manifest.';
COMMENT ON COLUMN public.slide_status.control_role IS 'positive or negative for a control slide, from the manifest.';
COMMENT ON COLUMN public.slide_status.duplicate_of IS 'For a duplicate, the slide_id of the slide with the same content.';
COMMENT ON COLUMN public.slide_status.accession IS 'The case, from the manifest.';
COMMENT ON COLUMN public.slide_status.block IS 'The tissue block within the case, from the manifest.';
COMMENT ON COLUMN public.slide_status.scanner IS 'From the manifest, else the scanner as the file names it, else the file format.';
COMMENT ON COLUMN public.slide_status.stainer IS 'From the manifest.';
COMMENT ON COLUMN public.slide_status.antibody_lot IS 'From the manifest.';
COMMENT ON COLUMN public.slide_status.provisional_value IS 'The primary measure''s value while it needs a review of the cells. It may be far off, and must not be used.';
