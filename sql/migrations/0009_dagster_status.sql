-- The Dagster check that each result belongs to, and how its value is labelled.
ALTER TABLE pdl1_data.check_results ADD COLUMN suite text, ADD COLUMN label text, ADD COLUMN unit text NOT NULL DEFAULT '';
UPDATE pdl1_data.check_results SET label = check_name, suite = CASE asset
    WHEN 'stain_quality' THEN 'staining'
    WHEN 'control_reading' THEN 'control_stain'
    WHEN 'ic_estimate' THEN 'scored_region'
    WHEN 'tps_score' THEN 'cell_counts'
END;

-- What Dagster was last told about each slide. A status can change without a run.
CREATE TABLE pdl1_data.published_statuses (
    slide_id text PRIMARY KEY REFERENCES pdl1_data.slides ON DELETE CASCADE,
    status   text NOT NULL,
    reason   text
);
