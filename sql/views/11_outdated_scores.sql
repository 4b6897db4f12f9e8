-- The migration runner defines method_versions, from domain/method_versions.py.
-- Queries about single scores add OFFSET 0, or the planner may read every score's provenance to hash this view.
CREATE OR REPLACE VIEW pdl1_data.outdated_scores AS
SELECT score_id FROM pdl1_data.scores
WHERE EXISTS (SELECT FROM pdl1_data.method_versions WHERE (provenance -> asset ->> 'version')::integer < version);
