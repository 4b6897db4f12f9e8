"""The stages between the split and the report. Each returns metadata for the Dagster UI."""

from collections.abc import Iterator

from pdl1_assets.db.connection import Connection
from pdl1_assets.db.experiments import save_predictions
from pdl1_assets.domain.experiments import TEST_SETS, ExperimentPlan, HeldOutPrediction, ModelSpec
from pdl1_assets.domain.results import Metadata
from pdl1_assets.services.experiments import training
from pdl1_assets.services.experiments.slide_data import SlideData
from pdl1_assets.store.experiments import remove_stale_files


def create_trainers(plan: ExperimentPlan) -> list[training.ModelTrainer]:
    return [training.ModelTrainer(plan, configuration) for configuration in plan.experiment.configurations]


def train_encoders(plan: ExperimentPlan) -> Metadata:
    # In reverse order, so that an unavailable pretrained encoder fails before any training.
    files = {
        t.ensure_encoder_file(encoding)
        for encoding in reversed(plan.experiment.encodings)
        for t in create_trainers(plan)
    }
    remove_stale_files(plan.experiment.name, training.ENCODER_FILE, files)
    return {"encoders": len(files)} | plan.experiment.autoencoder.model_dump()


def embed_slides(plan: ExperimentPlan) -> Metadata:
    files = {
        trainer.ensure_embeddings_file(SlideData(plan.experiment.name, slide, "included"), encoding)
        for trainer in create_trainers(plan)
        for encoding in plan.experiment.encodings
        for slide in plan.slides
    }
    remove_stale_files(plan.experiment.name, training.EMBEDDINGS_FILE, files)
    return {"slides": len(plan.slides), "zarr_stores": len(files)}


def fit_clusters(plan: ExperimentPlan) -> Metadata:
    files = {
        t.ensure_clusters_file(encoding)
        for t in create_trainers(plan)
        for encoding in plan.experiment.encodings
    }
    remove_stale_files(plan.experiment.name, training.CLUSTERS_FILE, files)
    return {"cluster_models": len(files)} | plan.experiment.clusters.model_dump()


def fit_classifiers(plan: ExperimentPlan) -> Metadata:
    files = {
        t.ensure_classifier_file(recipe) for t in create_trainers(plan) for recipe in plan.experiment.recipes
    }
    remove_stale_files(plan.experiment.name, training.CLASSIFIER_FILE, files)
    return {"fitted": len(files), "models": ", ".join(recipe.name for recipe in plan.experiment.recipes)}


def predict_held_out(db: Connection, plan: ExperimentPlan) -> Metadata:
    """Predict the test slides and register the models, so that no untested model can be released."""
    predictions = [
        prediction
        for trainer in create_trainers(plan)
        for recipe in plan.experiment.recipes
        for prediction in _predict_test_sets(trainer, recipe)
    ]
    save_predictions(db, plan.experiment.name, predictions)
    return {"predictions": len(predictions), "test_slides": len({p.slide_id for p in predictions})}


def _predict_test_sets(trainer: training.ModelTrainer, recipe: ModelSpec) -> Iterator[HeldOutPrediction]:
    model, classifier = trainer.register_classifier(recipe)
    for test_set in TEST_SETS:
        for slide in trainer.list_split_slides(test_set):
            prediction = classifier.predict(
                trainer.build_slide_summary(slide, recipe.encoding, classifier.clusters)
            )
            yield HeldOutPrediction(
                slide.slide.slide_id,
                recipe.name,
                trainer.configuration.artefacts,
                test_set,
                model.model_id,
                prediction.margin,
                prediction.probability,
                unfamiliar=prediction.ood_reason is not None,
            )
