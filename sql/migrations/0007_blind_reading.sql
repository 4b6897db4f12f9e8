-- A hash of a report's labels, scores and cut-offs, without software versions. NULL for earlier reports.
ALTER TABLE pdl1_data.reports ADD input_fingerprint text;

CREATE INDEX ON pdl1_data.sightings (onlooker);

-- Until now, a view was recorded under the browser only while that browser had no name.
INSERT INTO pdl1_data.sightings
SELECT slide_id, 'anonymous ' || onlooker, after_round FROM pdl1_data.sightings WHERE starts_with(onlooker, 'browser ');
