CREATE OR REPLACE VIEW pdl1_data.active_predictions AS
SELECT results.slide_id, value, category, coalesce(scores.reason, results.reason) AS reason, model_id
FROM pdl1_data.results
LEFT JOIN pdl1_data.scores USING (score_id)
CROSS JOIN jsonb_extract_path_text(results.provenance, 'slide_prediction', 'slide_classifier', 'model') AS model_id
WHERE asset = 'slide_prediction' AND model_id IS NOT NULL;

CREATE OR REPLACE VIEW public.slide_predictions AS
SELECT
    slide, assay, value AS positive_probability, category, prediction.reason, model_id,
    (model_id, content_hash) IN (SELECT model_id, content_hash FROM pdl1_data.model_slides) AS was_trained_on,
    slide_id, patient, batch
FROM pdl1_data.active_predictions AS prediction
JOIN pdl1_data.slides USING (slide_id)
JOIN pdl1_data.evaluated_statuses USING (slide_id)
WHERE status = 'scored' AND control_role IS NULL;

COMMENT ON VIEW public.slide_predictions IS 'What the released slide classifier says of each scored slide that it has seen, or why it says nothing.';
COMMENT ON COLUMN public.slide_predictions.slide IS 'The slide''s name. Not unique.';
COMMENT ON COLUMN public.slide_predictions.slide_id IS 'Unique to the slide.';
COMMENT ON COLUMN public.slide_predictions.patient IS 'From the manifest.';
COMMENT ON COLUMN public.slide_predictions.batch IS 'The staining run, from the manifest.';
COMMENT ON COLUMN public.slide_predictions.assay IS 'The assay. Those named demo-* are synthetic.';
COMMENT ON COLUMN public.slide_predictions.positive_probability IS 'The probability, in percent, that the readers call the slide positive.';
COMMENT ON COLUMN public.slide_predictions.category IS 'The model''s call.';
COMMENT ON COLUMN public.slide_predictions.reason IS 'Why there is no probability.';
COMMENT ON COLUMN public.slide_predictions.model_id IS 'The row of trained_models.';
COMMENT ON COLUMN public.slide_predictions.was_trained_on IS 'Whether the model was fitted on this slide, and so has seen its label.';
