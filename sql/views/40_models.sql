CREATE OR REPLACE VIEW pdl1_data.active_releases AS
SELECT DISTINCT ON (assay, role) * FROM pdl1_data.releases ORDER BY assay, role, release_id DESC;

CREATE OR REPLACE VIEW public.trained_models AS
SELECT
    model_id, assay, role,
    EXISTS (SELECT FROM pdl1_data.active_releases AS present WHERE present.model_id = models.model_id) AS in_use,
    (SELECT count(*) FROM pdl1_data.model_slides WHERE model_slides.model_id = models.model_id) AS training_slides,
    registered_at, file, details
FROM pdl1_data.models;

COMMENT ON VIEW public.trained_models IS 'Every model that was trained here.';
COMMENT ON COLUMN public.trained_models.model_id IS 'Its name and the start of its file''s hash. `pdl1 release promote` takes it.';
COMMENT ON COLUMN public.trained_models.assay IS 'The assay that it was trained for.';
COMMENT ON COLUMN public.trained_models.role IS 'The job that it does. An assay uses one model for each role.';
COMMENT ON COLUMN public.trained_models.in_use IS 'Whether it is the released one.';
COMMENT ON COLUMN public.trained_models.training_slides IS 'How many slides it was fitted on. model_training_slides names them.';
COMMENT ON COLUMN public.trained_models.registered_at IS 'When its training ended.';
COMMENT ON COLUMN public.trained_models.file IS 'Its file in PDL1_HOME/models/<assay>, named by its SHA-256.';
COMMENT ON COLUMN public.trained_models.details IS 'How it was trained.';

CREATE OR REPLACE VIEW public.model_training_slides AS
SELECT model_slides.model_id, slides.slide, slides.slide_id, slides.patient, slides.batch, content_hash
FROM pdl1_data.model_slides LEFT JOIN pdl1_data.slides USING (content_hash);

COMMENT ON VIEW public.model_training_slides IS 'The slides that each model was fitted on.';
COMMENT ON COLUMN public.model_training_slides.model_id IS 'The row of trained_models.';
COMMENT ON COLUMN public.model_training_slides.slide IS 'The slide''s name. NULL once it is erased.';
COMMENT ON COLUMN public.model_training_slides.slide_id IS 'Unique to the slide. NULL once it is erased.';
COMMENT ON COLUMN public.model_training_slides.patient IS 'From the manifest.';
COMMENT ON COLUMN public.model_training_slides.batch IS 'The staining run, from the manifest.';
COMMENT ON COLUMN public.model_training_slides.content_hash IS 'The hash of the slide''s file.';

CREATE OR REPLACE VIEW public.release_history AS
SELECT release_id, assay, role, action, model_id, released_by, released_at, reason FROM pdl1_data.releases;

COMMENT ON VIEW public.release_history IS 'Every promotion and roll-back. The latest of an assay and role is in force.';
COMMENT ON COLUMN public.release_history.release_id IS 'Rises with time.';
COMMENT ON COLUMN public.release_history.assay IS 'The assay whose slides it applies to.';
COMMENT ON COLUMN public.release_history.role IS 'The job that the model does.';
COMMENT ON COLUMN public.release_history.action IS 'promote or rollback.';
COMMENT ON COLUMN public.release_history.model_id IS 'The model in use from then on. NULL for none.';
COMMENT ON COLUMN public.release_history.released_by IS 'Who did it: the name given, else the login.';
COMMENT ON COLUMN public.release_history.released_at IS 'When.';
COMMENT ON COLUMN public.release_history.reason IS 'Why, in their words.';
