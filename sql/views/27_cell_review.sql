CREATE OR REPLACE VIEW pdl1_data.active_cell_edits AS
SELECT * FROM pdl1_data.cell_edits AS edits
WHERE undoes IS NULL AND NOT EXISTS (SELECT FROM pdl1_data.cell_edits WHERE undoes = edits.edit_id);

CREATE OR REPLACE VIEW public.cell_labels AS
SELECT
    slides.slide, edits.action, cells.cell_id, cells.x_px, cells.y_px, cells.cell_class, cells.positive,
    edits.person, edits.edited_at, EXISTS (SELECT FROM pdl1_data.cell_edits WHERE undoes = edits.edit_id) AS undone,
    slides.slide_id, slides.assay, slides.patient, slides.batch, edits.edit_id, edits.authenticated
FROM pdl1_data.cell_edits AS edits
JOIN pdl1_data.slides USING (slide_id)
CROSS JOIN unnest(cell_ids, x_px, y_px, classes, positives) AS cells (cell_id, x_px, y_px, cell_class, positive);

COMMENT ON VIEW public.cell_labels IS 'Every cell that was drawn for review, answered or taught. The latest label of a cell that is not undone applies.';
COMMENT ON COLUMN public.cell_labels.slide IS 'The slide''s name. Not unique.';
COMMENT ON COLUMN public.cell_labels.action IS 'sample: drawn at random. answer: classed for the estimate. teach and import: chosen by the reader, in the viewer or in a file.';
COMMENT ON COLUMN public.cell_labels.cell_id IS 'The cell''s id at the time.';
COMMENT ON COLUMN public.cell_labels.x_px IS 'The nucleus''s centre, in pixels of the scan.';
COMMENT ON COLUMN public.cell_labels.y_px IS 'The nucleus''s centre, in pixels of the scan.';
COMMENT ON COLUMN public.cell_labels.cell_class IS 'tumor, immune, stromal or not_a_cell. NULL for sample.';
COMMENT ON COLUMN public.cell_labels.positive IS 'Whether the reader called it stained. NULL where the measured stain stands.';
COMMENT ON COLUMN public.cell_labels.person IS 'The name that they gave.';
COMMENT ON COLUMN public.cell_labels.edited_at IS 'When.';
COMMENT ON COLUMN public.cell_labels.undone IS 'Whether it was taken back.';
COMMENT ON COLUMN public.cell_labels.slide_id IS 'Unique to the slide.';
COMMENT ON COLUMN public.cell_labels.assay IS 'The slide''s assay.';
COMMENT ON COLUMN public.cell_labels.patient IS 'From the manifest.';
COMMENT ON COLUMN public.cell_labels.batch IS 'The staining run, from the manifest.';
COMMENT ON COLUMN public.cell_labels.edit_id IS 'Shared by the cells of one key press, selection or import. It rises with time.';
COMMENT ON COLUMN public.cell_labels.authenticated IS 'Whether the name came from the login proxy.';

-- The step `cell_totals` stores one count for each class and stain, under keys such as `tumor_positive`.
CREATE OR REPLACE VIEW public.cell_counts AS
SELECT
    slides.slide, slides.assay, classes.cell_class, stains.positive,
    (facts ->> (classes.cell_class || stains.suffix))::integer AS cell_count,
    (facts ->> (classes.cell_class || stains.suffix || '_labelled'))::integer AS labelled_count,
    slides.status, slides.slide_id, slides.patient, slides.batch
FROM pdl1_data.results
JOIN pdl1_data.evaluated_slides AS slides USING (slide_id)
CROSS JOIN (VALUES ('tumor'), ('immune'), ('stromal'), ('not_a_cell')) AS classes (cell_class)
CROSS JOIN (VALUES (true, '_positive'), (false, '_negative')) AS stains (positive, suffix)
WHERE asset = 'cell_totals' AND outcome = 'computed';

COMMENT ON VIEW public.cell_counts IS 'The cells in each slide''s scored region, by class and stain, whatever its status. These are not scores: a reviewed score also corrects for the cells that nobody classed.';
COMMENT ON COLUMN public.cell_counts.slide IS 'The slide''s name. Not unique.';
COMMENT ON COLUMN public.cell_counts.assay IS 'The slide''s assay.';
COMMENT ON COLUMN public.cell_counts.cell_class IS 'tumor, immune, stromal or not_a_cell: a reader''s class where there is one, else the classifier''s.';
COMMENT ON COLUMN public.cell_counts.positive IS 'Whether they are stained: a reader''s call where there is one, else as measured.';
COMMENT ON COLUMN public.cell_counts.cell_count IS 'The number of such cells.';
COMMENT ON COLUMN public.cell_counts.labelled_count IS 'How many of them a reader classed.';
COMMENT ON COLUMN public.cell_counts.status IS 'The slide''s status, as in slide_status.';
COMMENT ON COLUMN public.cell_counts.slide_id IS 'Unique to the slide.';
COMMENT ON COLUMN public.cell_counts.patient IS 'From the manifest.';
COMMENT ON COLUMN public.cell_counts.batch IS 'The staining run, from the manifest.';
