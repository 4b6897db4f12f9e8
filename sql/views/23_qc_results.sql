CREATE OR REPLACE VIEW public.qc_results AS
SELECT
    slides.slide, checks.check_name, checks.passed, checks.observed, checks.message,
    slides.slide_id, slides.assay, slides.patient, slides.batch, checks.low, checks.high
FROM pdl1_data.check_results AS checks JOIN pdl1_data.slides USING (slide_id);

COMMENT ON VIEW public.qc_results IS 'The current result of each check on each slide.';
COMMENT ON COLUMN public.qc_results.slide IS 'The slide''s name. Not unique.';
COMMENT ON COLUMN public.qc_results.check_name IS 'What was measured.';
COMMENT ON COLUMN public.qc_results.passed IS 'Whether it lies within the assay''s limits. A missing value fails.';
COMMENT ON COLUMN public.qc_results.observed IS 'The measured value.';
COMMENT ON COLUMN public.qc_results.low IS 'The least value that passed at the time, if any.';
COMMENT ON COLUMN public.qc_results.high IS 'The greatest value that passed at the time, if any.';
COMMENT ON COLUMN public.qc_results.message IS 'The result as a sentence.';
COMMENT ON COLUMN public.qc_results.slide_id IS 'Unique to the slide.';
COMMENT ON COLUMN public.qc_results.assay IS 'The assay whose limits apply.';
COMMENT ON COLUMN public.qc_results.patient IS 'From the manifest.';
COMMENT ON COLUMN public.qc_results.batch IS 'The staining run, from the manifest.';
