-- Two measures of one assay may both have a check, such as control_tissue.
ALTER TABLE pdl1_data.check_results DROP CONSTRAINT check_results_pkey, ADD PRIMARY KEY (slide_id, check_name, asset);
