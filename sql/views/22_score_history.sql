CREATE OR REPLACE VIEW public.score_history AS
SELECT
    slides.slide, scores.assay, scores.measure, scores.value, scores.category, scores.region, scores.reason,
    CASE WHEN results.score_id IS NULL THEN scores.held_reason IS NOT NULL ELSE slides.status = 'held' END AS held,
    CASE WHEN results.score_id IS NULL THEN scores.held_reason WHEN slides.status = 'held' THEN slides.reason END
        AS held_reason,
    results.score_id IS NULL OR slides.kind IS NOT DISTINCT FROM 'superseded' AS superseded,
    scores.computed_at, scores.provenance,
    slides.slide_id, slides.patient, slides.batch, scores.score_id,
    scores.ci_low, scores.ci_high, scores.borderline,
    EXISTS (SELECT FROM pdl1_data.outdated_scores WHERE score_id = scores.score_id OFFSET 0) AS outdated,
    scores.reviewed, scores.provisional
FROM pdl1_data.scores
JOIN pdl1_data.evaluated_slides AS slides USING (slide_id)
LEFT JOIN pdl1_data.results ON results.score_id = scores.score_id;

COMMENT ON VIEW public.score_history IS 'Every score ever computed, for audit. For scores that may be used, see current_scores.';
COMMENT ON COLUMN public.score_history.slide IS 'The slide''s present name. Not unique.';
COMMENT ON COLUMN public.score_history.assay IS 'The assay that it was scored by.';
COMMENT ON COLUMN public.score_history.measure IS 'What the value measures.';
COMMENT ON COLUMN public.score_history.value IS 'In the measure''s unit, as in current_scores. NULL where it could not be computed. Not to be used where provisional.';
COMMENT ON COLUMN public.score_history.category IS 'By the assay''s cut-offs at the time.';
COMMENT ON COLUMN public.score_history.region IS 'all_tissue or drawn_tumor.';
COMMENT ON COLUMN public.score_history.reason IS 'Why the value is NULL, or its category indeterminate.';
COMMENT ON COLUMN public.score_history.held IS 'Whether it is held or, if superseded, was held at that time.';
COMMENT ON COLUMN public.score_history.held_reason IS 'Why it was held.';
COMMENT ON COLUMN public.score_history.superseded IS 'Whether something that it was made from has changed since, or a rescan replaces it.';
COMMENT ON COLUMN public.score_history.computed_at IS 'When it was computed.';
COMMENT ON COLUMN public.score_history.provenance IS 'For each asset behind it: the method''s version, and the input hashes and parameters.';
COMMENT ON COLUMN public.score_history.slide_id IS 'Unique to the slide.';
COMMENT ON COLUMN public.score_history.patient IS 'From the manifest.';
COMMENT ON COLUMN public.score_history.batch IS 'The staining run, from the manifest.';
COMMENT ON COLUMN public.score_history.score_id IS 'Unique to the score.';
COMMENT ON COLUMN public.score_history.ci_low IS 'The low end of the measure''s interval, which its method page defines. NULL if it has none.';
COMMENT ON COLUMN public.score_history.ci_high IS 'The high end of that interval.';
COMMENT ON COLUMN public.score_history.borderline IS 'Whether that interval spans a cut-off, so that the category is in doubt.';
COMMENT ON COLUMN public.score_history.outdated IS 'Whether an upgrade has since changed a method behind this score.';
COMMENT ON COLUMN public.score_history.reviewed IS 'Whether a reader''s answers on a sample of the cells are in the value.';
COMMENT ON COLUMN public.score_history.provisional IS 'Whether it needed a review of the cells before it could be used.';
