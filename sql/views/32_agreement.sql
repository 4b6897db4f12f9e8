CREATE OR REPLACE VIEW public.agreement_reports AS
SELECT
    report_id, assay, measure, round, synthetic, issued_at, answer[1] AS headline, file_name, fingerprint,
    row_number() OVER (PARTITION BY assay, measure ORDER BY has_figures DESC, report_id DESC) = 1 AS latest,
    row_number() OVER (PARTITION BY assay, measure, round ORDER BY has_figures DESC, report_id DESC) = 1 AS latest_in_round,
    has_figures
FROM pdl1_data.reports, LATERAL (
    SELECT EXISTS (
        SELECT FROM pdl1_data.report_figures
        WHERE report_id = reports.report_id AND estimate IS NOT NULL AND statistic IN ('icc_2_1', 'overall_agreement')
            -- These do not depend on the report's round.
            AND comparison NOT IN ('within_reader', 'between_scanners', 'repeat_scans')
    ) AS has_figures
) AS contents;

CREATE OR REPLACE VIEW public.agreement_history AS
SELECT
    assay, measure, stratum, comparison, statistic, cutoff, estimate, ci_low, ci_high, n,
    reader, reason, round, synthetic, report_id, issued_at
FROM pdl1_data.reports JOIN pdl1_data.report_figures USING (report_id);

CREATE OR REPLACE VIEW public.agreement_by_round AS
SELECT * FROM public.agreement_history
WHERE report_id IN (SELECT report_id FROM public.agreement_reports WHERE latest_in_round);

CREATE OR REPLACE VIEW public.agreement AS
SELECT * FROM public.agreement_by_round
WHERE report_id IN (SELECT report_id FROM public.agreement_reports WHERE latest);

CREATE OR REPLACE VIEW public.agreement_left_out AS
SELECT slide, assay, left_out_of, reason, report_id, latest, round, latest_in_round, measure
FROM public.agreement_reports JOIN pdl1_data.report_omissions USING (report_id);

COMMENT ON VIEW public.agreement IS 'The figures of the latest agreement report of each assay and measure. Run `pdl1 report agreement` to renew them.';
COMMENT ON COLUMN public.agreement.assay IS 'The assay.';
COMMENT ON COLUMN public.agreement.measure IS 'The algorithm''s measure that readers are compared with.';
COMMENT ON COLUMN public.agreement.stratum IS 'all is the whole cohort. Others are specimen_type=..., site=..., cohort=..., scanner=..., rounds=... and pairs of scans. The algorithm''s scores are automatic unless it begins with reviewed or manually_edited.';
COMMENT ON COLUMN public.agreement.comparison IS 'readers, algorithm_vs_mean or algorithm_vs_median; algorithm_vs_majority for categories; reader_vs_others, algorithm_vs_others and algorithm_minus_readers for the algorithm in a reader''s place; algorithm_vs_consensus and reader_vs_consensus; within_reader; between_scanners and repeat_scans.';
COMMENT ON COLUMN public.agreement.statistic IS 'icc_2_1 is the headline: two-way random effects, absolute agreement, single rater. docs/agreement.md lists the others.';
COMMENT ON COLUMN public.agreement.cutoff IS 'The cut-off, in the measure''s unit, for a statistic that needs one.';
COMMENT ON COLUMN public.agreement.estimate IS 'The figure. Agreement and onest are percentages, from 0 to 100. NULL where there is a reason.';
COMMENT ON COLUMN public.agreement.ci_low IS 'The lower end of the 95% confidence interval, where there is one.';
COMMENT ON COLUMN public.agreement.ci_high IS 'Its upper end.';
COMMENT ON COLUMN public.agreement.n IS 'How many slides it rests on.';
COMMENT ON COLUMN public.agreement.reader IS 'The reader who is compared with the others, with the consensus, or with themselves.';
COMMENT ON COLUMN public.agreement.reason IS 'Why there is no figure.';
COMMENT ON COLUMN public.agreement.round IS 'The reading round.';
COMMENT ON COLUMN public.agreement.synthetic IS 'Whether slides and readers are simulated, and so no evidence of agreement.';
COMMENT ON COLUMN public.agreement.report_id IS 'The row of agreement_reports.';
COMMENT ON COLUMN public.agreement.issued_at IS 'When the report was issued.';

COMMENT ON VIEW public.agreement_by_round IS 'The figures of the latest agreement report of each assay, measure and round.';
COMMENT ON VIEW public.agreement_history IS 'The figures of every agreement report that was issued.';
DO $$
DECLARE
    definition record;
BEGIN
    FOR definition IN
        SELECT attname, col_description(attrelid, attnum) AS description
        FROM pg_attribute WHERE attrelid = 'public.agreement'::regclass
    LOOP
        EXECUTE format('COMMENT ON COLUMN public.agreement_by_round.%I IS %L', definition.attname, definition.description);
        EXECUTE format('COMMENT ON COLUMN public.agreement_history.%I IS %L', definition.attname, definition.description);
    END LOOP;
END
$$;

COMMENT ON VIEW public.agreement_reports IS 'Every agreement report that was issued.';
COMMENT ON COLUMN public.agreement_reports.report_id IS 'Unique to the report.';
COMMENT ON COLUMN public.agreement_reports.assay IS 'The assay.';
COMMENT ON COLUMN public.agreement_reports.measure IS 'The algorithm''s measure.';
COMMENT ON COLUMN public.agreement_reports.round IS 'The reading round.';
COMMENT ON COLUMN public.agreement_reports.synthetic IS 'Whether slides and readers are simulated.';
COMMENT ON COLUMN public.agreement_reports.issued_at IS 'When it was issued.';
COMMENT ON COLUMN public.agreement_reports.headline IS 'Its answer, in one sentence.';
COMMENT ON COLUMN public.agreement_reports.file_name IS 'Its HTML file, in PDL1_HOME/reports and there in the assay''s directory.';
COMMENT ON COLUMN public.agreement_reports.fingerprint IS 'A hash of the labels, scores and versions behind it.';
COMMENT ON COLUMN public.agreement_reports.latest IS 'Whether the view agreement shows it.';
COMMENT ON COLUMN public.agreement_reports.latest_in_round IS 'Whether the view agreement_by_round shows it.';
COMMENT ON COLUMN public.agreement_reports.has_figures IS 'False if it has too few reads for any ICC or percent agreement. It then never replaces a report with figures.';

COMMENT ON VIEW public.agreement_left_out IS 'Each slide or read that an agreement report left out, and why.';
COMMENT ON COLUMN public.agreement_left_out.slide IS 'The slide''s name at the time.';
COMMENT ON COLUMN public.agreement_left_out.assay IS 'The assay.';
COMMENT ON COLUMN public.agreement_left_out.left_out_of IS 'Which figures it is missing from.';
COMMENT ON COLUMN public.agreement_left_out.reason IS 'Why.';
COMMENT ON COLUMN public.agreement_left_out.report_id IS 'The row of agreement_reports.';
COMMENT ON COLUMN public.agreement_left_out.latest IS 'Whether that is the assay''s latest report.';
COMMENT ON COLUMN public.agreement_left_out.measure IS 'The report''s measure.';
COMMENT ON COLUMN public.agreement_left_out.round IS 'The reading round.';
COMMENT ON COLUMN public.agreement_left_out.latest_in_round IS 'Whether that is the round''s latest report.';
