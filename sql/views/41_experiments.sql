CREATE OR REPLACE VIEW public.accuracy AS
SELECT
    experiment, model, artefacts, test_set,
    (figures ->> 'tp')::integer AS tp,
    (figures ->> 'fn')::integer AS fn,
    (figures ->> 'tn')::integer AS tn,
    (figures ->> 'fp')::integer AS fp,
    (figures #>> '{accuracy,value}')::double precision AS accuracy,
    (figures ->> 'majority_accuracy')::double precision AS majority_accuracy,
    (figures #>> '{sensitivity,value}')::double precision AS sensitivity,
    (figures #>> '{specificity,value}')::double precision AS specificity,
    (figures #>> '{balanced_accuracy,value}')::double precision AS balanced_accuracy,
    (figures #>> '{auc,value}')::double precision AS auc,
    (figures #>> '{accuracy,ci_low}')::double precision AS accuracy_low,
    (figures #>> '{accuracy,ci_high}')::double precision AS accuracy_high,
    (figures #>> '{sensitivity,ci_low}')::double precision AS sensitivity_low,
    (figures #>> '{sensitivity,ci_high}')::double precision AS sensitivity_high,
    (figures #>> '{specificity,ci_low}')::double precision AS specificity_low,
    (figures #>> '{specificity,ci_high}')::double precision AS specificity_high,
    (figures #>> '{balanced_accuracy,ci_low}')::double precision AS balanced_accuracy_low,
    (figures #>> '{balanced_accuracy,ci_high}')::double precision AS balanced_accuracy_high,
    (figures #>> '{auc,ci_low}')::double precision AS auc_low,
    (figures #>> '{auc,ci_high}')::double precision AS auc_high,
    (figures ->> 'brier')::double precision AS brier,
    (figures ->> 'unfamiliar')::integer AS unfamiliar,
    model_id, assay
FROM pdl1_data.experiment_accuracy JOIN pdl1_data.experiments USING (experiment);

COMMENT ON VIEW public.accuracy IS 'Each model of each experiment on each test set, as last run. Rates run from 0 to 1.';
COMMENT ON COLUMN public.accuracy.experiment IS 'The experiment''s name.';
COMMENT ON COLUMN public.accuracy.model IS 'The row of the paper''s tables, such as baseline or clusters_svm. default is our own.';
COMMENT ON COLUMN public.accuracy.artefacts IS 'removed: without the regions drawn to be excluded. detected: without the tiles of the artefact mask. included: with both.';
COMMENT ON COLUMN public.accuracy.test_set IS 'combined (all sites), or internal or external (separate sites).';
COMMENT ON COLUMN public.accuracy.tp IS 'Positive slides called positive.';
COMMENT ON COLUMN public.accuracy.fn IS 'Positive slides called negative.';
COMMENT ON COLUMN public.accuracy.tn IS 'Negative slides called negative.';
COMMENT ON COLUMN public.accuracy.fp IS 'Negative slides called positive.';
COMMENT ON COLUMN public.accuracy.accuracy IS 'The fraction classified correctly. Read it beside majority_accuracy.';
COMMENT ON COLUMN public.accuracy.majority_accuracy IS 'The accuracy of giving every test slide the commoner class.';
COMMENT ON COLUMN public.accuracy.sensitivity IS 'tp / (tp + fn). NULL without a positive slide.';
COMMENT ON COLUMN public.accuracy.specificity IS 'tn / (tn + fp). NULL without a negative slide.';
COMMENT ON COLUMN public.accuracy.balanced_accuracy IS 'The mean of sensitivity and specificity. Chance is 0.5.';
COMMENT ON COLUMN public.accuracy.auc IS 'The area under the ROC curve. NULL unless both classes were tested.';
COMMENT ON COLUMN public.accuracy.accuracy_low IS 'The lower end of its 95% CI.';
COMMENT ON COLUMN public.accuracy.accuracy_high IS 'The upper end of its 95% CI.';
COMMENT ON COLUMN public.accuracy.sensitivity_low IS 'The lower end of its 95% CI.';
COMMENT ON COLUMN public.accuracy.sensitivity_high IS 'The upper end of its 95% CI.';
COMMENT ON COLUMN public.accuracy.specificity_low IS 'The lower end of its 95% CI.';
COMMENT ON COLUMN public.accuracy.specificity_high IS 'The upper end of its 95% CI.';
COMMENT ON COLUMN public.accuracy.balanced_accuracy_low IS 'The lower end of its 95% CI.';
COMMENT ON COLUMN public.accuracy.balanced_accuracy_high IS 'The upper end of its 95% CI.';
COMMENT ON COLUMN public.accuracy.auc_low IS 'The lower end of its 95% CI.';
COMMENT ON COLUMN public.accuracy.auc_high IS 'The upper end of its 95% CI.';
COMMENT ON COLUMN public.accuracy.brier IS 'The mean squared error of the probability. Lower is better.';
COMMENT ON COLUMN public.accuracy.unfamiliar IS 'Test slides unlike the training slides. They are counted here, but a released model would give them no probability.';
COMMENT ON COLUMN public.accuracy.model_id IS 'The row of trained_models. `pdl1 release promote` takes it.';
COMMENT ON COLUMN public.accuracy.assay IS 'The assay. Those named demo-* are synthetic.';

CREATE OR REPLACE VIEW public.experiment_splits AS
SELECT
    experiment, name AS slide, slide_id, used.patient, batch, used.site, positive,
    CASE WHEN left_out IS NULL THEN sides ->> 'combined' END AS combined_side,
    CASE WHEN left_out IS NULL THEN sides ->> 'separate' END AS separate_side,
    left_out
FROM pdl1_data.experiment_slides AS used JOIN (SELECT slide_id, batch FROM pdl1_data.slides) AS batches USING (slide_id);

COMMENT ON VIEW public.experiment_splits IS 'Each experiment''s labelled slides, as they were when it was last run, and their side of each split.';
COMMENT ON COLUMN public.experiment_splits.experiment IS 'The experiment''s name.';
COMMENT ON COLUMN public.experiment_splits.slide IS 'The slide''s name. Not unique.';
COMMENT ON COLUMN public.experiment_splits.slide_id IS 'Unique to the slide.';
COMMENT ON COLUMN public.experiment_splits.patient IS 'From the manifest.';
COMMENT ON COLUMN public.experiment_splits.batch IS 'The staining run, from the manifest.';
COMMENT ON COLUMN public.experiment_splits.site IS 'From the manifest.';
COMMENT ON COLUMN public.experiment_splits.positive IS 'The blind readers'' majority at the assay''s first cut-off.';
COMMENT ON COLUMN public.experiment_splits.combined_side IS 'Under the combined design: training, or combined for the test set.';
COMMENT ON COLUMN public.experiment_splits.separate_side IS 'Under the separate design: training, internal or external.';
COMMENT ON COLUMN public.experiment_splits.left_out IS 'Why the experiment did not use it.';

CREATE OR REPLACE VIEW public.held_out_predictions AS
SELECT
    experiment, model, artefacts, test_set, slide, slide_id, patient, batch, positive,
    margin > 0 AS called_positive, 100 * probability AS positive_probability, unfamiliar, model_id
FROM pdl1_data.experiment_predictions JOIN public.experiment_splits USING (experiment, slide_id);

COMMENT ON VIEW public.held_out_predictions IS 'What each model of an experiment said of each test slide. These are the rows behind accuracy, not scores for use.';
COMMENT ON COLUMN public.held_out_predictions.experiment IS 'The experiment''s name.';
COMMENT ON COLUMN public.held_out_predictions.model IS 'The row of the paper''s tables, such as baseline or clusters_svm. default is our own.';
COMMENT ON COLUMN public.held_out_predictions.artefacts IS 'removed: without the regions drawn to be excluded. detected: without the tiles of the artefact mask. included: with both.';
COMMENT ON COLUMN public.held_out_predictions.test_set IS 'combined (all sites), or internal or external (separate sites).';
COMMENT ON COLUMN public.held_out_predictions.slide IS 'The slide''s name. Not unique.';
COMMENT ON COLUMN public.held_out_predictions.slide_id IS 'Unique to the slide.';
COMMENT ON COLUMN public.held_out_predictions.patient IS 'From the manifest.';
COMMENT ON COLUMN public.held_out_predictions.batch IS 'The staining run, from the manifest.';
COMMENT ON COLUMN public.held_out_predictions.positive IS 'The label.';
COMMENT ON COLUMN public.held_out_predictions.called_positive IS 'The model''s call.';
COMMENT ON COLUMN public.held_out_predictions.positive_probability IS 'In percent.';
COMMENT ON COLUMN public.held_out_predictions.unfamiliar IS 'Whether the slide is unlike the training slides.';
COMMENT ON COLUMN public.held_out_predictions.model_id IS 'The row of trained_models.';
