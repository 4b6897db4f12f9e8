-- From the manifest. The slides with one `accession` form a case.
ALTER TABLE pdl1_data.slides ADD accession text, ADD block text, ADD scanner text, ADD stainer text, ADD antibody_lot text;
CREATE INDEX ON pdl1_data.slides (pdl1_data.fold_name(accession)) WHERE accession IS NOT NULL;
