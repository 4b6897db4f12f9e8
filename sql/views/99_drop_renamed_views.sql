-- Drop the inner views of earlier releases that were replaced, dependents first. This runs last, because the public views
-- depend on them until they are replaced. One that a user's own view depends on is kept, so that the upgrade succeeds.
DO $$
DECLARE
    view_name text;
BEGIN
    FOREACH view_name IN ARRAY ARRAY[
        'open_problems', 'inbox_work', 'pending_files', 'counted_scans', 'awaited_slides', 'slide_verdicts',
        'judged_slides', 'present_predictions', 'present_releases', 'present_scores', 'faults', 'named_by_rescans',
        'rescan_candidates'
    ] LOOP
        BEGIN
            EXECUTE format('DROP VIEW IF EXISTS pdl1_data.%I', view_name);
        EXCEPTION WHEN dependent_objects_still_exist THEN
            NULL;
        END;
    END LOOP;
END
$$;
