CREATE OR REPLACE VIEW public.audit_trail AS
SELECT
    decisions.decided_at, slides.slide, decisions.action, decisions.person, decisions.reason, decisions.value,
    decisions.causes, decisions.score_id, decisions.rescan_id,
    slides.slide_id, slides.assay, slides.patient, slides.batch,
    decisions.assay AS signed_assay, decisions.measure, decisions.score_text AS final_text,
    decisions.category AS final_category, decisions.authenticated, slides.accession
FROM pdl1_data.decisions JOIN pdl1_data.slides USING (slide_id)
UNION ALL
SELECT
    edits.edited_at, slides.slide, CASE WHEN undoes IS NULL THEN action ELSE 'undo ' || action END, edits.person,
    edits.reason, cardinality(cell_ids), NULL, edits.score_id, NULL,
    slides.slide_id, slides.assay, slides.patient, slides.batch, NULL, NULL, NULL, NULL, edits.authenticated,
    slides.accession
FROM pdl1_data.cell_edits AS edits JOIN pdl1_data.slides USING (slide_id)
UNION ALL
SELECT
    signed_at, NULL, 'sign case', signed_by, reason, final_value, NULL, NULL, NULL, NULL, assay, patient, NULL,
    assay, measure, final_text, final_category, authenticated, accession
FROM pdl1_data.case_signatures;

COMMENT ON VIEW public.audit_trail IS 'Every decision that a person took on a slide or a case. Rows are never changed.';
COMMENT ON COLUMN public.audit_trail.decided_at IS 'When.';
COMMENT ON COLUMN public.audit_trail.slide IS 'The slide''s name. Not unique.';
COMMENT ON COLUMN public.audit_trail.action IS 'hold, override, sign, supersede, baseline or draw; or sign case, which has no slide. For the cell review: sample, answer, teach, import, or undo before one of them; cell_labels has the cells.';
COMMENT ON COLUMN public.audit_trail.person IS 'Their login, or the name that they gave.';
COMMENT ON COLUMN public.audit_trail.reason IS 'Why.';
COMMENT ON COLUMN public.audit_trail.value IS 'For sign, the final score, if it is a single number. For baseline, the accepted strength. For the cell review, the number of cells added.';
COMMENT ON COLUMN public.audit_trail.causes IS 'For override, the holds that it lifted. For sign, the holds that were open.';
COMMENT ON COLUMN public.audit_trail.score_id IS 'The algorithm''s score at the time, in score_history.';
COMMENT ON COLUMN public.audit_trail.rescan_id IS 'For supersede, the slide that replaces this one. NULL where the last supersede is taken back.';
COMMENT ON COLUMN public.audit_trail.slide_id IS 'Unique to the slide.';
COMMENT ON COLUMN public.audit_trail.assay IS 'The slide''s assay.';
COMMENT ON COLUMN public.audit_trail.patient IS 'From the manifest.';
COMMENT ON COLUMN public.audit_trail.batch IS 'The staining run, from the manifest.';
COMMENT ON COLUMN public.audit_trail.signed_assay IS 'For sign, the slide''s assay at the time.';
COMMENT ON COLUMN public.audit_trail.measure IS 'For sign, the measure that was signed.';
COMMENT ON COLUMN public.audit_trail.final_text IS 'For sign, the signed score as text.';
COMMENT ON COLUMN public.audit_trail.final_category IS 'For sign, the category of the signed score.';
COMMENT ON COLUMN public.audit_trail.authenticated IS 'Whether the name came from the login proxy. False for a name that was typed, as on the command line.';
COMMENT ON COLUMN public.audit_trail.accession IS 'The slide''s case, or the case that was signed.';
