"""The Dagster code location."""

import dagster as dg

from pdl1_assets.defs import checks, jobs, schedules, sensors
from pdl1_assets.defs.assets import cohort, experiments, slides
from pdl1_assets.defs.resources import DatabaseResource, StoreResource
from pdl1_assets.orchestration.liveness import locking_executor

defs = dg.Definitions(
    assets=[*slides.slide_assets, *dg.load_assets_from_modules([experiments, cohort])],
    asset_checks=[checks.labels, checks.scores],
    jobs=[
        jobs.score_slide,
        jobs.apply_regions,
        jobs.apply_cell_labels,
        jobs.judge_control,
        jobs.report_agreement,
        jobs.check_cohort,
        jobs.run_experiment,
        jobs.ingest,
        jobs.catch_up,
    ],
    sensors=[sensors.inbox, sensors.alert_sensor, sensors.status_sensor],
    schedules=[schedules.nightly_catch_up, schedules.nightly_reports],
    resources={"database": DatabaseResource(), "store": StoreResource()},
    executor=locking_executor,
)
