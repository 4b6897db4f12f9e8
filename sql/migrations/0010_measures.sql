-- A measure declares its own maximum. NaN sorts above infinity, so these exclude it.
ALTER TABLE pdl1_data.scores DROP CONSTRAINT scores_value_check, ADD CHECK (0 <= value AND value < 'Infinity');
ALTER TABLE pdl1_data.labels DROP CONSTRAINT labels_check, ADD CHECK (0 <= low AND low <= high AND high < 'Infinity');

-- Earlier labels are of their assay's primary measure: by its file, else by its latest score or report.
-- Where none of these exists, the measure stays NULL, and no report uses the labels.
ALTER TABLE pdl1_data.label_imports ADD measure text;
UPDATE pdl1_data.label_imports AS imports SET measure = coalesce(
    current_setting('pdl1.primary_measures', true)::jsonb ->> assay,
    (SELECT measure FROM pdl1_data.scores WHERE assay = imports.assay AND is_primary ORDER BY score_id DESC LIMIT 1),
    (SELECT measure FROM pdl1_data.reports WHERE assay = imports.assay ORDER BY report_id DESC LIMIT 1)
);

-- A check result now stores how it is displayed. These are the declarations of the earlier checks.
ALTER TABLE pdl1_data.check_results ADD title text NOT NULL DEFAULT '';
UPDATE pdl1_data.check_results
SET label = declared.label, unit = declared.unit, title = CASE WHEN passed THEN passed_title ELSE failed_title END
FROM (VALUES
    ('brightfield', 'The fraction on a dark background', 'fraction', 'A brightfield scan', 'Not brightfield'),
    ('colour', 'The amount of colour', 'OD', 'Scanned in colour', 'Greyscale'),
    ('glass_color', 'The tint of the glass', 'a.u.', 'Neutral glass', 'Coloured glass'),
    ('color_space', 'The fraction of impossible colours', 'fraction', 'Plausible colours', 'Impossible colours'),
    ('stain_colour', 'The fraction of pink stain', 'fraction', 'Stained with DAB, not H&E', 'Looks like H&E'),
    ('chromogen', 'The fraction of chromogen that is not DAB', 'fraction', 'The chromogen is DAB', 'Another chromogen'),
    ('nuclear_stain', 'The fraction of DAB in nuclei', 'fraction', 'The stain is not nuclear', 'Nuclear stain'),
    ('stain_reversal', 'The reversal of brown and blue', 'a.u.', 'The nuclei are blue', 'Brown nuclei'),
    ('tissue_area', 'The tissue area', 'mm2', 'Enough tissue', 'Too little tissue'),
    ('background_dab', 'Background DAB', 'OD', 'No brown background', 'Brown background'),
    ('counterstain', 'The counterstain', 'OD', 'Counterstain strong enough', 'Weak counterstain'),
    ('focus', 'The fraction that is out of focus', 'fraction', 'In focus', 'Blurred'),
    ('artefact_share', 'The fraction under pen or debris', 'fraction', 'Little pen or debris', 'Pen or debris'),
    ('region_area', 'The scored area', 'mm2', 'Enough tissue is scored', 'Region too small'),
    ('cell_count', 'The number of cells', 'cells', 'Enough cells', 'Too few cells'),
    ('cell_density', 'The cell density', 'per mm2', 'Plausible cell density', 'Odd cell density'),
    ('nuclear_size', 'The median nuclear area', 'um2', 'Plausible nuclear size', 'Odd nuclear size'),
    ('control_tissue', 'The number of influential distant pieces', 'pieces', 'No distant piece decides the category', 'May be control tissue'),
    ('control_is_stained', 'The positive control''s stain', 'OD', 'The control is stained', 'Control unstained'),
    ('control_strength', 'The positive control''s strength', 'fraction', 'The control is strong enough', 'Weak control'),
    ('control_is_clear', 'The negative control''s stain', '%', 'The control is clear', 'Control stained')
) AS declared (name, label, unit, passed_title, failed_title)
WHERE check_name = declared.name;
UPDATE pdl1_data.check_results SET title = coalesce(label, check_name) WHERE title = '';
