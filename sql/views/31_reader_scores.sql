CREATE OR REPLACE VIEW public.reader_score_history AS
SELECT
    shown_name AS slide,
    labels.assay, reader, round, raw_text, CASE WHEN form = 'number' THEN low END AS value,
    low, high, high_excluded, form, blind, labels.slide_id, labels.patient, labels.batch, source, cell, imported_at,
    superseded, labels.measure, authenticated
FROM (
    SELECT slide AS shown_name, * FROM pdl1_data.slide_labels WHERE source <> 'viewer'
    UNION ALL
    -- A read from the viewer is stored under the slide's id, because a name may fit several slides.
    SELECT coalesce(viewed.slide, labels.slide), labels.*
    FROM pdl1_data.slide_labels AS labels LEFT JOIN pdl1_data.slides AS viewed ON viewed.slide_id = labels.slide
    WHERE source = 'viewer'
) AS labels;

CREATE OR REPLACE VIEW public.reader_scores AS
SELECT
    slide, assay, reader, round, raw_text, value, low, high, high_excluded, form, blind,
    slide_id, patient, batch, source, cell, imported_at, measure, authenticated
FROM public.reader_score_history WHERE NOT superseded;

COMMENT ON VIEW public.reader_scores IS 'Pathologists'' current labels: one for each slide, measure, reader and round.';
COMMENT ON COLUMN public.reader_scores.slide IS 'The slide''s name, as the sheet gave it or the viewer shows it.';
COMMENT ON COLUMN public.reader_scores.assay IS 'The assay that it was read for.';
COMMENT ON COLUMN public.reader_scores.reader IS 'The reader, as first spelt.';
COMMENT ON COLUMN public.reader_scores.round IS 'The reading round, from 1.';
COMMENT ON COLUMN public.reader_scores.raw_text IS 'The cell as it was written.';
COMMENT ON COLUMN public.reader_scores.value IS 'In the measure''s unit. NULL for a range, a category or no score.';
COMMENT ON COLUMN public.reader_scores.low IS 'The lowest value that the cell allows. NULL for no score.';
COMMENT ON COLUMN public.reader_scores.high IS 'The highest value that the cell allows. NULL for no score.';
COMMENT ON COLUMN public.reader_scores.high_excluded IS 'Whether the score lies under high, as in <1.';
COMMENT ON COLUMN public.reader_scores.form IS 'number, range, ic_class, category or no_score.';
COMMENT ON COLUMN public.reader_scores.blind IS 'False for a read that was imported with --not-blind, or entered in the viewer after a score was shown.';
COMMENT ON COLUMN public.reader_scores.slide_id IS 'The scan that counts. NULL while the name fits no slide, or several.';
COMMENT ON COLUMN public.reader_scores.patient IS 'From the manifest.';
COMMENT ON COLUMN public.reader_scores.batch IS 'The staining run, from the manifest.';
COMMENT ON COLUMN public.reader_scores.source IS 'The file that it was imported from, or viewer.';
COMMENT ON COLUMN public.reader_scores.cell IS 'Its cell in that file.';
COMMENT ON COLUMN public.reader_scores.imported_at IS 'When it was imported.';
COMMENT ON COLUMN public.reader_scores.measure IS 'The measure that it is compared with.';
COMMENT ON COLUMN public.reader_scores.authenticated IS 'Whether the reader entered it in the viewer, under a login at the proxy.';

COMMENT ON VIEW public.reader_score_history IS 'Every label ever imported, for audit. For the current ones, see reader_scores.';
COMMENT ON COLUMN public.reader_score_history.slide IS 'The slide''s name, as the sheet gave it or the viewer shows it.';
COMMENT ON COLUMN public.reader_score_history.assay IS 'The assay that it was read for.';
COMMENT ON COLUMN public.reader_score_history.reader IS 'The reader, as first spelt.';
COMMENT ON COLUMN public.reader_score_history.round IS 'The reading round, from 1.';
COMMENT ON COLUMN public.reader_score_history.raw_text IS 'The cell as it was written.';
COMMENT ON COLUMN public.reader_score_history.value IS 'In the measure''s unit. NULL for a range, a category or no score.';
COMMENT ON COLUMN public.reader_score_history.low IS 'The lowest value that the cell allows. NULL for no score.';
COMMENT ON COLUMN public.reader_score_history.high IS 'The highest value that the cell allows. NULL for no score.';
COMMENT ON COLUMN public.reader_score_history.high_excluded IS 'Whether the score lies under high, as in <1.';
COMMENT ON COLUMN public.reader_score_history.form IS 'number, range, ic_class, category or no_score.';
COMMENT ON COLUMN public.reader_score_history.blind IS 'False for a read that was imported with --not-blind, or entered in the viewer after a score was shown.';
COMMENT ON COLUMN public.reader_score_history.slide_id IS 'The scan that counts. NULL while the name fits no slide, or several.';
COMMENT ON COLUMN public.reader_score_history.patient IS 'From the manifest.';
COMMENT ON COLUMN public.reader_score_history.batch IS 'The staining run, from the manifest.';
COMMENT ON COLUMN public.reader_score_history.source IS 'The file that it was imported from, or viewer.';
COMMENT ON COLUMN public.reader_score_history.cell IS 'Its cell in that file.';
COMMENT ON COLUMN public.reader_score_history.imported_at IS 'When it was imported.';
COMMENT ON COLUMN public.reader_score_history.measure IS 'The measure that it is compared with.';
COMMENT ON COLUMN public.reader_score_history.superseded IS 'Whether a correction has replaced it.';
COMMENT ON COLUMN public.reader_score_history.authenticated IS 'Whether the reader entered it in the viewer, under a login at the proxy.';
