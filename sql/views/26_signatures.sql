CREATE OR REPLACE VIEW public.signatures AS
SELECT
    slides.slide, slides.assay, signatures.measure,
    signatures.final_text, signatures.final_value, signatures.final_category,
    signatures.final_low, signatures.final_high, signatures.final_high_excluded,
    signatures.signed_by, signatures.signed_at, signatures.reason, fenced.status,
    slides.slide_id, slides.patient, slides.batch, signatures.score_id, signatures.signature_id,
    (SELECT authenticated FROM pdl1_data.decisions WHERE decision_id = signatures.signature_id) AS authenticated
FROM pdl1_data.evaluated_slides AS slides
-- For the planner's row estimate, as in slide_status.
CROSS JOIN LATERAL (SELECT slides.status OFFSET 0) AS fenced
CROSS JOIN LATERAL (SELECT * FROM pdl1_data.current_signatures WHERE slide_id = slides.slide_id OFFSET 0) AS signatures;

COMMENT ON VIEW public.signatures IS 'The current signature of each slide and measure, whether or not the algorithm has a usable score. Replaced and lapsed ones are in audit_trail.';
COMMENT ON COLUMN public.signatures.slide IS 'The slide''s name. Not unique.';
COMMENT ON COLUMN public.signatures.assay IS 'The assay that it was signed for.';
COMMENT ON COLUMN public.signatures.measure IS 'The measure that was signed.';
COMMENT ON COLUMN public.signatures.final_text IS 'The signed score as text, such as 5%, <1% or not evaluable.';
COMMENT ON COLUMN public.signatures.final_value IS 'The signed value. NULL for a range, a category or not evaluable.';
COMMENT ON COLUMN public.signatures.final_category IS 'The signed score''s category, by the cut-offs at signing; indeterminate for a range that spans a cut-off; or not evaluable.';
COMMENT ON COLUMN public.signatures.final_low IS 'The lowest value that the signed score allows. NULL for not evaluable.';
COMMENT ON COLUMN public.signatures.final_high IS 'The highest value that the signed score allows. NULL for not evaluable.';
COMMENT ON COLUMN public.signatures.final_high_excluded IS 'Whether the signed score lies under final_high, as in <1.';
COMMENT ON COLUMN public.signatures.signed_by IS 'Who signed it.';
COMMENT ON COLUMN public.signatures.signed_at IS 'When it was signed.';
COMMENT ON COLUMN public.signatures.reason IS 'The signer''s reason or comment.';
COMMENT ON COLUMN public.signatures.status IS 'The slide''s status, as in slide_status. A signature releases no hold.';
COMMENT ON COLUMN public.signatures.slide_id IS 'Unique to the slide.';
COMMENT ON COLUMN public.signatures.patient IS 'From the manifest.';
COMMENT ON COLUMN public.signatures.batch IS 'The staining run, from the manifest.';
COMMENT ON COLUMN public.signatures.score_id IS 'The algorithm''s score at signing, in score_history. NULL if there was none.';
COMMENT ON COLUMN public.signatures.signature_id IS 'Unique to the signature. `pdl1 qc sign --replaces` takes it.';
COMMENT ON COLUMN public.signatures.authenticated IS 'Whether signed_by came from the login proxy.';
