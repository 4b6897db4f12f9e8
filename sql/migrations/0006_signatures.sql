-- `assay_revision` counts a slide's changes of assay. A signature is valid only for the revision that it names.
ALTER TABLE pdl1_data.slides ADD assay_revision integer NOT NULL DEFAULT 0;

CREATE FUNCTION pdl1_data.increment_assay_revision() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.assay_revision := OLD.assay_revision + 1;
    RETURN NEW;
END
$$;
CREATE TRIGGER increment_assay_revision BEFORE UPDATE ON pdl1_data.slides FOR EACH ROW
    WHEN (OLD.assay <> coalesce(NEW.manifest_assay, NEW.offered_assay))
    EXECUTE FUNCTION pdl1_data.increment_assay_revision();

-- A signature is a written score, as in `labels`. `value` is set only where it is a single number.
ALTER TABLE pdl1_data.decisions
    ADD assay text,
    ADD assay_revision integer,
    ADD measure text,
    ADD form text,
    ADD low double precision,
    ADD high double precision,
    ADD high_excluded boolean,
    ADD score_text text,
    ADD category text;

-- Earlier signatures take their measure and cut-offs from the signed score, else from the assay's latest score.
ALTER TABLE pdl1_data.decisions DISABLE TRIGGER append_only;
WITH latest_scores AS (
    SELECT DISTINCT ON (assay) assay, score_id FROM pdl1_data.scores WHERE is_primary ORDER BY assay, score_id DESC
), signed AS (
    SELECT
        decision_id, coalesce(scores.assay, slides.assay) AS assay, slides.assay AS current_assay, scores.measure,
        jsonb_path_query_first(scores.provenance, '$.*.scale') AS scale
    FROM pdl1_data.decisions
    JOIN pdl1_data.slides USING (slide_id)
    LEFT JOIN latest_scores ON latest_scores.assay = slides.assay
    LEFT JOIN pdl1_data.scores ON scores.score_id = coalesce(decisions.score_id, latest_scores.score_id)
    WHERE action = 'sign'
)
UPDATE pdl1_data.decisions SET
    assay = signed.assay,
    assay_revision = CASE WHEN signed.assay = current_assay THEN 0 ELSE -1 END,
    measure = signed.measure,
    form = 'number', low = value, high = value, high_excluded = false, score_text = value || '%',
    category = scale -> 'categories' ->> (
        SELECT count(*)::integer FROM jsonb_array_elements(scale -> 'cutoffs') AS cutoff
        WHERE cutoff::double precision <= decisions.value
    )
FROM signed WHERE signed.decision_id = decisions.decision_id;
ALTER TABLE pdl1_data.decisions ENABLE TRIGGER append_only;

-- The name `signatures` now belongs to a public view.
ALTER VIEW IF EXISTS pdl1_data.signatures RENAME TO current_signatures;

-- `inherited` marks the copy of a row that was written for an earlier file at the same path.
ALTER TABLE pdl1_data.manifest_rows ADD inherited boolean NOT NULL DEFAULT false;
UPDATE pdl1_data.manifest_rows AS copy SET inherited = true
FROM pdl1_data.manifest_rows AS original JOIN pdl1_data.slides AS overwritten_slide USING (slide_id)
WHERE overwritten_slide.overwritten AND copy.file = overwritten_slide.path AND copy.row_id < original.row_id
    AND copy.slide_id IS DISTINCT FROM original.slide_id
    AND (copy.source, copy.imported_at, copy.details) = (original.source, original.imported_at, original.details);
CREATE INDEX ON pdl1_data.manifest_rows (slide_id) WHERE inherited;

-- How many of a slide's failed staining checks have been withdrawn, as by a change of assay. An override
-- of the wait for a control must not apply again once that control has failed.
CREATE TABLE pdl1_data.withdrawn_control_failures (
    slide_id      text PRIMARY KEY REFERENCES pdl1_data.slides ON DELETE CASCADE,
    failure_count integer NOT NULL
);

CREATE FUNCTION pdl1_data.count_withdrawn_control_failure() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO pdl1_data.withdrawn_control_failures AS failures
    -- This selects no row while the slide itself is being deleted.
    SELECT slide_id, 1 FROM pdl1_data.slides WHERE slide_id = OLD.slide_id
    ON CONFLICT (slide_id) DO UPDATE SET failure_count = failures.failure_count + 1;
    RETURN NULL;
END
$$;
CREATE TRIGGER count_withdrawn_control_failure AFTER DELETE ON pdl1_data.check_results FOR EACH ROW
    WHEN (NOT OLD.passed AND OLD.asset IN ('stain_quality', 'control_reading'))
    EXECUTE FUNCTION pdl1_data.count_withdrawn_control_failure();
