-- Rejections and failures store an ErrorCode beside their message.
ALTER TABLE pdl1_data.results ADD COLUMN error_code text;
ALTER TABLE pdl1_data.other_files ADD COLUMN error_code text;
ALTER TABLE pdl1_data.slides ADD COLUMN failure_code text;

-- These are the patterns by which version 0.1.0 grouped alerts, so that open alerts keep their causes.
CREATE FUNCTION pdl1_data.classify_rejection(message text) RETURNS text LANGUAGE sql
RETURN CASE
    WHEN message ~* 'pixel size|too coarse|not square' THEN 'pixel_size'
    WHEN message ~* 'damaged|incomplete|empty|missing|has changed|being written|broke off' THEN 'damaged'
    WHEN message ~* 'cannot be read' THEN 'unreadable'
    ELSE 'other'
END;
UPDATE pdl1_data.results SET error_code = pdl1_data.classify_rejection(reason) WHERE outcome = 'rejected';
UPDATE pdl1_data.other_files SET error_code = pdl1_data.classify_rejection(problem) WHERE problem IS NOT NULL;
DROP FUNCTION pdl1_data.classify_rejection;

UPDATE pdl1_data.slides
SET failure_code = CASE WHEN failure ~ 'No space left on device|Disk quota exceeded' THEN 'disk_full' ELSE 'other' END
WHERE failure IS NOT NULL;
