CREATE OR REPLACE VIEW public.inbox AS
SELECT
    files.path, files.assay, files.kind,
    coalesce(pending.status, files.outcome, 'ignored') AS status,
    coalesce(pending.reason, files.note, 'This kind of file is not read.') AS reason,
    files.changed_at
FROM pdl1_data.inbox_files AS files
LEFT JOIN pdl1_data.pending_inbox_files AS pending USING (file_key)
WHERE files.kind NOT IN ('scan', 'dicom') AND files.path IS NOT NULL AND files.signature IS NOT NULL;

COMMENT ON VIEW public.inbox IS 'Each file in the watched directories that is not a scan. Scans are in slide_status.';
COMMENT ON COLUMN public.inbox.path IS 'The file''s path.';
COMMENT ON COLUMN public.inbox.assay IS 'The assay of its directory.';
COMMENT ON COLUMN public.inbox.kind IS 'manifest, labels, sheet (tried as a manifest), annotation, other, or a folder that cannot be read.';
COMMENT ON COLUMN public.inbox.status IS 'waiting, imported, duplicate, rejected or ignored.';
COMMENT ON COLUMN public.inbox.reason IS 'What was imported, or why nothing was, and what to do.';
COMMENT ON COLUMN public.inbox.changed_at IS 'When it was last seen to change.';
