CREATE OR REPLACE VIEW public.current_scores AS
SELECT
    slides.slide, scores.assay, scores.measure, scores.value, scores.category, scores.region,
    slides.control,
    slides.slide_id, slides.patient, slides.batch, scores.score_id, scores.computed_at,
    signatures.final_value, signatures.signed_by, signatures.signed_at,
    scores.ci_low, scores.ci_high, scores.borderline, signatures.final_category, signatures.final_text,
    EXISTS (SELECT FROM pdl1_data.outdated_scores WHERE score_id = scores.score_id OFFSET 0) AS outdated,
    scores.reviewed
FROM pdl1_data.evaluated_slides AS slides
CROSS JOIN LATERAL (SELECT * FROM pdl1_data.usable_scores WHERE slide_id = slides.slide_id OFFSET 0) AS scores
LEFT JOIN LATERAL (
    SELECT DISTINCT ON (measure) * FROM pdl1_data.current_signatures WHERE slide_id = scores.slide_id
) AS signatures ON signatures.measure = scores.measure
-- Without coalesce, the planner underestimates the row count and chooses a quadratic join.
WHERE coalesce(slides.status = 'scored', false) AND slides.control_role IS NULL;

COMMENT ON VIEW public.current_scores IS 'The scores that may be used: none that is held, provisional, unchecked, superseded or of a control slide.';
COMMENT ON COLUMN public.current_scores.slide IS 'The slide''s name. Not unique.';
COMMENT ON COLUMN public.current_scores.assay IS 'The assay that it was scored by. Those named demo-* are synthetic.';
COMMENT ON COLUMN public.current_scores.measure IS 'What the value measures. A slide has a row for each measure of its assay; the manual gives the limitations of each.';
COMMENT ON COLUMN public.current_scores.value IS 'In the measure''s unit: percent for the built-in measures, except cps (0 to 100) and h_score (0 to 300), which have none.';
COMMENT ON COLUMN public.current_scores.category IS 'The category of value, by the assay''s cut-offs, which are inclusive; or indeterminate. For the signed score, see final_category.';
COMMENT ON COLUMN public.current_scores.region IS 'all_tissue or drawn_tumor.';
COMMENT ON COLUMN public.current_scores.control IS 'passed: the batch''s controls passed. none: it names no positive control. overridden: a person released the score without them.';
COMMENT ON COLUMN public.current_scores.slide_id IS 'Unique to the slide.';
COMMENT ON COLUMN public.current_scores.patient IS 'From the manifest.';
COMMENT ON COLUMN public.current_scores.batch IS 'The staining run, from the manifest.';
COMMENT ON COLUMN public.current_scores.score_id IS 'The row of score_history that holds its provenance.';
COMMENT ON COLUMN public.current_scores.computed_at IS 'When it was computed.';
COMMENT ON COLUMN public.current_scores.final_value IS 'The value that a pathologist last signed for this slide and measure. NULL for a range or not evaluable. It never replaces value.';
COMMENT ON COLUMN public.current_scores.final_category IS 'The category of the signed score, as in signatures.';
COMMENT ON COLUMN public.current_scores.final_text IS 'The signed score as text, such as 5%, <1% or not evaluable.';
COMMENT ON COLUMN public.current_scores.signed_by IS 'Who signed it.';
COMMENT ON COLUMN public.current_scores.signed_at IS 'When.';
COMMENT ON COLUMN public.current_scores.ci_low IS 'The low end of the measure''s interval, which its method page defines. NULL if it has none.';
COMMENT ON COLUMN public.current_scores.ci_high IS 'The high end of that interval.';
COMMENT ON COLUMN public.current_scores.borderline IS 'Whether that interval spans a cut-off, so that the category is in doubt.';
COMMENT ON COLUMN public.current_scores.outdated IS 'Whether an upgrade has since changed a method behind this score. `pdl1 rescore --outdated` computes it again.';
COMMENT ON COLUMN public.current_scores.reviewed IS 'Whether a reader''s answers on a sample of the cells are in the value. False for an automatic score.';
