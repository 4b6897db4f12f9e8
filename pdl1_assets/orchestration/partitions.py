"""The partition sets. A key is a slide_id, an assay's name or an experiment's name."""

import dagster as dg

from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.labels import list_labelled_assays
from pdl1_assets.store.experiments import list_experiment_names

slide_partitions = dg.DynamicPartitionsDefinition(name="slides")
assay_partitions = dg.DynamicPartitionsDefinition(name="assays")
experiment_partitions = dg.DynamicPartitionsDefinition(name="experiments")


def add_missing_partitions(instance: dg.DagsterInstance) -> None:
    with begin_transaction() as db:
        instance.add_dynamic_partitions(str(assay_partitions.name), list_labelled_assays(db))
    instance.add_dynamic_partitions(str(experiment_partitions.name), list_experiment_names())
