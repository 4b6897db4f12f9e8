-- Whether the record's name came from the login proxy. Any other name is only what its user typed.
ALTER TABLE pdl1_data.decisions ADD authenticated boolean NOT NULL DEFAULT false;
ALTER TABLE pdl1_data.label_imports ADD authenticated boolean NOT NULL DEFAULT false;
