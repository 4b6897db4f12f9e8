-- Every set of views that was installed in this database, so that an older install cannot put its own back.
CREATE TABLE pdl1_data.view_history (
    checksum         text NOT NULL,
    software_version text NOT NULL,
    PRIMARY KEY (checksum, software_version)
);
