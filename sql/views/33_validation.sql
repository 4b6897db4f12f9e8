CREATE OR REPLACE VIEW public.acceptance_criteria AS
SELECT
    assay, measure, cutoffs, min_concordance, min_positive_cases, min_negative_cases, scores, cohort, scanner,
    recorded_by, recorded_at, reason,
    criteria_id = max(criteria_id) OVER (PARTITION BY assay, measure) AS in_force
FROM pdl1_data.recorded_criteria, jsonb_to_record(criteria) AS fields (
    cutoffs double precision[], min_concordance double precision, min_positive_cases integer,
    min_negative_cases integer, scores text, cohort text, scanner text
);

CREATE OR REPLACE VIEW public.validation_results AS
SELECT
    assay, measure, cutoff, outcome, concordance, cases, concordant_cases, positive_cases, negative_cases,
    discordant_positive_cases, discordant_negative_cases, cases_without_call, cases_without_reference,
    criteria, recorded_by, recorded_at, round, report_id, issued_at, latest
FROM public.agreement_reports JOIN pdl1_data.report_validations USING (report_id);

COMMENT ON VIEW public.acceptance_criteria IS 'Every set of criteria that `pdl1 report criteria` recorded. An assay without a row has the default ones.';
COMMENT ON COLUMN public.acceptance_criteria.assay IS 'The assay.';
COMMENT ON COLUMN public.acceptance_criteria.measure IS 'The measure that is validated.';
COMMENT ON COLUMN public.acceptance_criteria.cutoffs IS 'The cut-offs at each of which the criteria must hold.';
COMMENT ON COLUMN public.acceptance_criteria.min_concordance IS 'The least overall concordance, in percent.';
COMMENT ON COLUMN public.acceptance_criteria.min_positive_cases IS 'The least number of positive cases with a usable call.';
COMMENT ON COLUMN public.acceptance_criteria.min_negative_cases IS 'The least number of negative cases with a usable call.';
COMMENT ON COLUMN public.acceptance_criteria.scores IS 'The scores that count: automatic; reviewed, which includes automatic; or manually_edited, which includes both.';
COMMENT ON COLUMN public.acceptance_criteria.cohort IS 'The manifest cohort that forms the study. NULL for all labelled slides.';
COMMENT ON COLUMN public.acceptance_criteria.scanner IS 'The scanner whose scans count. NULL for any.';
COMMENT ON COLUMN public.acceptance_criteria.recorded_by IS 'The name that was given.';
COMMENT ON COLUMN public.acceptance_criteria.recorded_at IS 'When.';
COMMENT ON COLUMN public.acceptance_criteria.reason IS 'Why, or the protocol that they come from.';
COMMENT ON COLUMN public.acceptance_criteria.in_force IS 'Whether the next report uses them.';

COMMENT ON VIEW public.validation_results IS 'The validation study of every agreement report, with a row for each cut-off.';
COMMENT ON COLUMN public.validation_results.assay IS 'The assay.';
COMMENT ON COLUMN public.validation_results.measure IS 'The measure that is validated.';
COMMENT ON COLUMN public.validation_results.cutoff IS 'In the measure''s unit.';
COMMENT ON COLUMN public.validation_results.outcome IS 'Of the whole study, over all cut-offs: pass, fail, post_hoc (met only criteria that were changed after results were seen) or synthetic.';
COMMENT ON COLUMN public.validation_results.concordance IS 'concordant_cases as a percentage of cases. NULL if there are none.';
COMMENT ON COLUMN public.validation_results.cases IS 'The cases with a reference call. The slides of one accession, or else of one patient, are one case.';
COMMENT ON COLUMN public.validation_results.concordant_cases IS 'Those whose slides all have the call of their reference.';
COMMENT ON COLUMN public.validation_results.positive_cases IS 'Those that the reference calls positive, and that have a usable call from the algorithm.';
COMMENT ON COLUMN public.validation_results.negative_cases IS 'The same for negative.';
COMMENT ON COLUMN public.validation_results.discordant_positive_cases IS 'The positive_cases with a discordant slide.';
COMMENT ON COLUMN public.validation_results.discordant_negative_cases IS 'The negative_cases with a discordant slide.';
COMMENT ON COLUMN public.validation_results.cases_without_call IS 'The cases with a slide that is held, waiting, rejected, indeterminate or not scanned, or whose kind of score does not count. They are not concordant.';
COMMENT ON COLUMN public.validation_results.cases_without_reference IS 'Labelled cases that are not among cases: their readers tie, gave no blind score, or gave a range across the cut-off.';
COMMENT ON COLUMN public.validation_results.criteria IS 'The criteria that the report applied, with the keys of acceptance_criteria.';
COMMENT ON COLUMN public.validation_results.recorded_by IS 'Who recorded them. NULL for the default criteria.';
COMMENT ON COLUMN public.validation_results.recorded_at IS 'When.';
COMMENT ON COLUMN public.validation_results.round IS 'The reading round.';
COMMENT ON COLUMN public.validation_results.report_id IS 'The row of agreement_reports.';
COMMENT ON COLUMN public.validation_results.issued_at IS 'When the report was issued.';
COMMENT ON COLUMN public.validation_results.latest IS 'Whether it is the report that the view agreement shows.';
