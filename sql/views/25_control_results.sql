CREATE OR REPLACE VIEW public.control_results AS
SELECT
    slides.slide, slides.assay, slides.batch, slides.control_role, slides.control_lot,
    metadata.facts ->> 'scanner' AS scanner,
    (reading.facts ->> 'strength')::double precision AS strength,
    (reading.facts ->> 'stained_percent')::double precision AS stained_percent,
    baseline.strength AS baseline, baseline.spread AS baseline_sd,
    coalesce(controls.verdict, 'superseded') AS verdict, controls.message,
    slides.registered_at, slides.slide_id, slides.patient
FROM pdl1_data.slides
LEFT JOIN LATERAL (SELECT * FROM pdl1_data.registered_controls WHERE control_id = slides.slide_id OFFSET 0) AS controls ON true
LEFT JOIN pdl1_data.results AS metadata ON (metadata.slide_id, metadata.asset) = (slides.slide_id, 'slide_metadata')
LEFT JOIN pdl1_data.results AS reading ON (reading.slide_id, reading.asset) = (slides.slide_id, 'control_reading')
-- A control is compared with the baseline that it is part of, else the one valid at its registration, else the first.
LEFT JOIN LATERAL (
    SELECT strength, spread FROM pdl1_data.baselines
    WHERE slides.control_role = 'positive' AND assay = slides.assay
        AND pdl1_data.fold_name(control_lot) IS NOT DISTINCT FROM pdl1_data.fold_name(slides.control_lot) AND NOT was_wrong
    ORDER BY
        CASE WHEN slides.slide_id = ANY(slide_ids) OR valid_from <= slides.registered_at THEN baseline_id END
            DESC NULLS LAST,
        baseline_id
    LIMIT 1
) AS baseline ON true
WHERE slides.control_role IS NOT NULL;

COMMENT ON VIEW public.control_results IS 'Each control slide: how it stained, and against which baseline.';
COMMENT ON COLUMN public.control_results.slide IS 'The control''s name. Not unique.';
COMMENT ON COLUMN public.control_results.assay IS 'The assay whose limits and baseline it is checked against.';
COMMENT ON COLUMN public.control_results.batch IS 'The staining run that it controls, in every assay.';
COMMENT ON COLUMN public.control_results.control_role IS 'positive or negative.';
COMMENT ON COLUMN public.control_results.control_lot IS 'The block or lot of control tissue, from the manifest.';
COMMENT ON COLUMN public.control_results.scanner IS 'The scanner as its file names it, else the file format.';
COMMENT ON COLUMN public.control_results.strength IS 'The mean DAB optical density of the most stained 1% of its tissue.';
COMMENT ON COLUMN public.control_results.stained_percent IS 'The percentage of its tissue that holds DAB.';
COMMENT ON COLUMN public.control_results.baseline IS 'The accepted strength that it is compared with.';
COMMENT ON COLUMN public.control_results.baseline_sd IS 'The standard deviation among the baseline''s slides, where there are several.';
COMMENT ON COLUMN public.control_results.verdict IS 'passed, failed, overridden, awaited or superseded.';
COMMENT ON COLUMN public.control_results.message IS 'Why it did not pass.';
COMMENT ON COLUMN public.control_results.registered_at IS 'When its scan was first submitted.';
COMMENT ON COLUMN public.control_results.slide_id IS 'Unique to the slide.';
COMMENT ON COLUMN public.control_results.patient IS 'From the manifest.';
