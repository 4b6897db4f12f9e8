-- These views alone match labels to slides. Few slides have several scans, so the rules for those are in functions, as in
-- 10_evaluated_slides.sql.

-- The scans of the same name that may show the same physical slide: a superset of its group in find_best_scan.
CREATE OR REPLACE FUNCTION pdl1_data.list_namesakes(scan_id text) RETURNS SETOF text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog SET plan_cache_mode = force_generic_plan ROWS 2 AS $$
BEGIN
    RETURN QUERY
    SELECT DISTINCT namesake.slide_id
    FROM pdl1_data.slides AS scan
    JOIN pdl1_data.slides AS same_file USING (path)
    CROSS JOIN LATERAL (
        SELECT scan.path
        UNION SELECT path FROM pdl1_data.slides
        WHERE slide = scan.slide AND pdl1_data.fold_name(patient) = pdl1_data.fold_name(same_file.patient)
        UNION SELECT path FROM pdl1_data.slides
        WHERE slide = scan.slide AND accession IS NOT NULL AND pdl1_data.fold_name(accession) = pdl1_data.fold_name(same_file.accession)
    ) AS related
    JOIN pdl1_data.slides AS namesake ON namesake.path = related.path AND namesake.slide = scan.slide
    WHERE scan.slide_id = scan_id;
END
$$;

-- Slides of one name are scans of one physical slide if they share a patient, an accession, a block and a batch or,
-- where neither patient nor accession is known, a path. The best scan is the latest with a usable score from the
-- manifest's first scanner. A scan on a second scanner therefore replaces nothing.
CREATE OR REPLACE FUNCTION pdl1_data.find_best_scan(scan_id text) RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    namesake_ids text[] := ARRAY(SELECT pdl1_data.list_namesakes(scan_id));
BEGIN
    IF cardinality(namesake_ids) < 2 THEN
        RETURN scan_id;
    END IF;
    RETURN (
        WITH scans AS (
            SELECT
                slide_id, assay, path, overwritten, registered_at, status,
                pdl1_data.fold_name(coalesce(patient, same_file.any_patient)) AS patient,
                coalesce(batch, same_file.any_batch) AS batch,
                pdl1_data.fold_name(accession) AS accession, pdl1_data.fold_name(block) AS block,
                pdl1_data.fold_name(scanner) AS scanner
            FROM pdl1_data.evaluated_slides AS scan, LATERAL (
                SELECT max(patient) AS any_patient, max(batch) AS any_batch FROM pdl1_data.slides WHERE path = scan.path
            ) AS same_file
            WHERE slide_id = ANY(namesake_ids)
        ), identified_scans AS (
            -- A scan without an accession or a block takes that of its namesakes, if they have only one.
            SELECT
                slide_id, assay, path, overwritten, registered_at, status, patient, batch, scanner,
                coalesce(accession, CASE WHEN min(accession) OVER namesakes = max(accession) OVER namesakes
                    THEN min(accession) OVER namesakes END) AS accession,
                coalesce(block, CASE WHEN min(block) OVER namesakes = max(block) OVER namesakes
                    THEN min(block) OVER namesakes END) AS block
            FROM scans
            WINDOW namesakes AS (PARTITION BY assay, patient, batch, CASE WHEN patient IS NULL THEN path END)
        ), grouped_scans AS (
            SELECT *, dense_rank() OVER (
                ORDER BY assay, patient, accession, block, batch, CASE WHEN patient IS NULL AND accession IS NULL THEN path END
            ) AS group_number
            FROM identified_scans
        )
        SELECT slide_id FROM grouped_scans
        WHERE group_number = (SELECT group_number FROM grouped_scans WHERE slide_id = scan_id)
        ORDER BY
            status = 'scored' DESC, overwritten, min(registered_at) OVER (PARTITION BY scanner), registered_at DESC, slide_id
        LIMIT 1
    );
END
$$;

-- The canonical scan is the best scan, or its last rescan.
CREATE OR REPLACE FUNCTION pdl1_data.find_canonical_scan(scan_id text) RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        WITH RECURSIVE rescans (slide_id, steps) AS (
            SELECT pdl1_data.find_best_scan(scan_id), 0
            UNION ALL
            SELECT rescan_id, steps + 1 FROM rescans, LATERAL (
                SELECT rescan_id FROM pdl1_data.superseded_slides WHERE slide_id = rescans.slide_id OFFSET 0
            ) AS next
            WHERE steps < 20
        )
        SELECT slide_id FROM rescans ORDER BY steps DESC, slide_id LIMIT 1
    );
END
$$;

-- A superset of the scans whose canonical scan is `scan_id`.
CREATE OR REPLACE FUNCTION pdl1_data.list_related_scans(scan_id text) RETURNS SETOF text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog SET plan_cache_mode = force_generic_plan ROWS 2 AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE replaced (slide_id) AS (
        SELECT scan_id
        UNION
        SELECT earlier.slide_id FROM replaced, LATERAL (
            SELECT slide_id FROM pdl1_data.superseded_slides WHERE rescan_id = replaced.slide_id OFFSET 0
        ) AS earlier
    )
    SELECT DISTINCT pdl1_data.list_namesakes(slide_id) FROM replaced;
END
$$;

CREATE OR REPLACE VIEW pdl1_data.canonical_scans AS
SELECT
    slide_id,
    CASE
        WHEN EXISTS (SELECT FROM pdl1_data.slides WHERE slide = scan.slide AND slide_id <> scan.slide_id OFFSET 0)
            OR EXISTS (SELECT FROM pdl1_data.possible_rescans WHERE slide_id = scan.slide_id OFFSET 0)
            THEN pdl1_data.find_canonical_scan(slide_id)
        ELSE slide_id
    END AS canonical_id,
    assay, slide, path
FROM pdl1_data.slides AS scan;

-- Sheets are read as NFC, whereas macOS writes file names as NFD.
CREATE OR REPLACE VIEW pdl1_data.scan_names AS
SELECT slide_id, assay, slide_id AS name, 1 AS precedence FROM pdl1_data.slides
UNION ALL
SELECT slide_id, assay, normalize(slide), 2 FROM pdl1_data.slides
UNION ALL
SELECT slide_id, assay, normalize(split_part(path, '/', -1)), 3 FROM pdl1_data.slides;

-- Each name that a sheet may use: a slide's id, else its name, else its file's. slide_id is NULL where the name
-- fits several slides.
CREATE OR REPLACE VIEW pdl1_data.slide_names AS
SELECT assay, name, CASE WHEN candidates[1] = ALL(candidates) THEN candidates[1] END AS slide_id, candidates
FROM (
    SELECT DISTINCT ON (name, assay) assay, name, array_agg(canonical_id) AS candidates
    FROM pdl1_data.scan_names AS names
    CROSS JOIN LATERAL (SELECT canonical_id FROM pdl1_data.canonical_scans WHERE slide_id = names.slide_id OFFSET 0) AS scan
    GROUP BY name, assay, precedence ORDER BY name, assay, precedence
) AS names;

-- A superset of the names that slide_names gives to each slide.
CREATE OR REPLACE VIEW pdl1_data.possible_names AS
SELECT
    slide_id, patient, batch,
    CASE
        WHEN EXISTS (SELECT FROM pdl1_data.slides WHERE slide = scan.slide AND slide_id <> scan.slide_id OFFSET 0)
            OR replaces IS NOT NULL OR EXISTS (SELECT FROM pdl1_data.decisions WHERE rescan_id = scan.slide_id OFFSET 0)
            THEN ARRAY(
                SELECT name FROM pdl1_data.scan_names
                WHERE slide_id = ANY(ARRAY(SELECT pdl1_data.list_related_scans(scan.slide_id)))
            )
        ELSE ARRAY[slide_id, normalize(slide), normalize(split_part(path, '/', -1))]
    END AS names
FROM pdl1_data.slides AS scan;

-- What the manifest says of slides whose scans have not arrived, under each name that fits only one.
CREATE OR REPLACE VIEW pdl1_data.expected_slides AS
SELECT names.name, (array_agg(details))[1] AS details
FROM (
    SELECT regexp_replace(file, '^.*[/\\]', '') AS file_name, jsonb_object_agg(key, value ORDER BY row_id) AS details
    FROM pdl1_data.manifest_rows, jsonb_each(details)
    WHERE slide_id IS NULL
    GROUP BY file
) AS awaited,
LATERAL (
    VALUES (coalesce(details ->> 'name', regexp_replace(file_name, '(\.ome)?\.[[:alpha:]]{3,7}$', ''))), (file_name)
) AS names (name)
GROUP BY names.name
HAVING count(DISTINCT details) = 1;

-- For queries about a cohort. Labels under two names of one slide supersede each other too.
CREATE OR REPLACE VIEW pdl1_data.matched_labels AS
SELECT
    labels.*, imports.assay, imports.source, imports.sha256, imports.imported_at,
    names.slide_id, coalesce(names.slide_id, labels.slide) AS case_key,
    names.candidates IS NOT NULL AND names.slide_id IS NULL AS ambiguous,
    label_id < max(label_id) OVER (
        PARTITION BY coalesce(names.slide_id, labels.slide), reader, round, imports.assay, imports.measure
    ) AS superseded,
    imports.measure, lower(reader) = 'consensus' AS is_consensus
FROM pdl1_data.labels
JOIN pdl1_data.label_imports AS imports USING (import_id)
LEFT JOIN LATERAL (
    SELECT slide_id, candidates FROM pdl1_data.slide_names WHERE assay = imports.assay AND name = labels.slide OFFSET 0
) AS names ON true;

-- The same labels, for queries about a few slides or names.
CREATE OR REPLACE VIEW pdl1_data.slide_labels AS
SELECT
    labels.*, imports.assay, imports.measure, imports.source, imports.imported_at, imports.authenticated,
    slides.slide_id, slides.patient, slides.batch, lower(reader) = 'consensus' AS is_consensus,
    EXISTS (
        SELECT FROM (
            SELECT * FROM pdl1_data.labels AS other WHERE slide = ANY(coalesce(slides.names, ARRAY[labels.slide])) OFFSET 0
        ) AS later
        JOIN pdl1_data.label_imports USING (import_id)
        WHERE later.label_id > labels.label_id AND (later.reader, later.round, assay) = (labels.reader, labels.round, imports.assay)
            AND measure IS NOT DISTINCT FROM imports.measure
            AND (later.slide = labels.slide OR slides.slide_id = (
                SELECT slide_id FROM pdl1_data.slide_names WHERE assay = imports.assay AND name = later.slide
            ))
        OFFSET 0
    ) AS superseded
FROM pdl1_data.labels
JOIN pdl1_data.label_imports AS imports USING (import_id)
-- The first condition implies the second, which lets an index find the labels of a slide.
LEFT JOIN pdl1_data.possible_names AS slides
    ON slides.slide_id = (SELECT slide_id FROM pdl1_data.slide_names WHERE assay = imports.assay AND name = labels.slide)
    AND labels.slide = ANY(slides.names);
