"""Checks on all of an assay's labels and scores. They warn, and hold no slide."""

import dagster as dg

from pdl1_assets.defs.assets.cohort import cohort_scores, reference_scores
from pdl1_assets.defs.resources import DatabaseResource, StoreResource
from pdl1_assets.orchestration.metadata import build_check_result
from pdl1_assets.orchestration.partitions import assay_partitions
from pdl1_assets.services.agreement import cohort_checks


@dg.asset_check(asset=reference_scores, partitions_def=assay_partitions)
def labels(
    context: dg.AssetCheckExecutionContext, database: DatabaseResource, store: StoreResource
) -> dg.AssetCheckResult:
    """Every label is in range, and names exactly one scan."""
    return _evaluate_check("reference_scores", "labels", context.partition_key)


@dg.asset_check(asset=cohort_scores, partitions_def=assay_partitions)
def scores(
    context: dg.AssetCheckExecutionContext, database: DatabaseResource, store: StoreResource
) -> dg.AssetCheckResult:
    """Every score in use is in range, in a manifest, and the only one of its slide."""
    return _evaluate_check("cohort_scores", "scores", context.partition_key)


def _evaluate_check(asset: str, check_name: str, assay: str) -> dg.AssetCheckResult:
    results = cohort_checks.check_cohort(asset, assay)
    return build_check_result(
        asset, check_name, results, f"There are no {check_name}.", dg.AssetCheckSeverity.WARN
    )
