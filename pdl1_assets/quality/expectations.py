"""Evaluate one slide's measurements against their limits with Great Expectations."""

import math
import os
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from threading import Lock
from typing import Any

from pdl1_assets.domain.scores import CheckResult, Tier
from pdl1_assets.startup import defer_imports

UNUSED_GX_DEPENDENCIES = ("altair", "mistune", "scipy.stats")
"""Great Expectations imports these for expectations and renderers that no suite of ours uses."""
_VALIDATION_LOCK = Lock()


@dataclass(frozen=True)
class Limit:
    """The messages may use {observed} and {limit}. Each gives the cause and the remedy."""

    name: str
    label: str
    tier: Tier
    observed: float
    low: float | None = None
    too_low: str = ""
    high: float | None = None
    too_high: str = ""
    unit: str = ""
    titles: tuple[str, str] | None = None
    """What the viewer shows if the check passes, and if it fails. The default is `label`."""


remote_evaluator: ContextVar[Callable[[str, Sequence[Limit]], list[CheckResult]]] = ContextVar(
    "remote_evaluator"
)
"""Evaluates limits in another process, which has already imported Great Expectations."""


def evaluate_limits(suite_name: str, limits: Sequence[Limit]) -> list[CheckResult]:
    if evaluate_remotely := remote_evaluator.get(None):
        return evaluate_remotely(suite_name, limits)
    failed = find_failed_rows(suite_name, [(limit.low, limit.observed, limit.high) for limit in limits])
    return [_build_check_result(limit, passed=index not in failed) for index, limit in enumerate(limits)]


def find_failed_rows(
    suite_name: str, rows: Sequence[tuple[float | None, float | None, float | None]]
) -> set[int]:
    """Return the index of each (low, observed, high) whose `observed` is missing, NaN or out of range.

    Each limit is a row and not an expectation, since an expectation costs milliseconds.
    """
    gx, batches = load_great_expectations()
    import pandas as pd

    table = pd.DataFrame(rows, columns=["low", "observed", "high"], dtype=float)
    table = table.fillna({"low": -math.inf, "high": math.inf})
    expect_at_least = partial(gx.expectations.ExpectColumnPairValuesAToBeGreaterThanB, or_equal=True)
    with _VALIDATION_LOCK:
        expectations = [
            expect_at_least(column_A="observed", column_B="low"),
            expect_at_least(column_A="high", column_B="observed"),
        ]
        batch = batches.get_batch(batch_parameters={"dataframe": table})
        results = batch.validate(
            gx.ExpectationSuite(suite_name, expectations), result_format="COMPLETE"
        ).results
    return {index for result in results for index in result.result["unexpected_index_list"]}


@cache
def load_great_expectations() -> tuple[Any, Any]:
    """Import Great Expectations (which takes seconds) with analytics off, and define a batch."""
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    with defer_imports(UNUSED_GX_DEPENDENCIES):
        import great_expectations as gx
        from great_expectations.data_context.types import base

    configuration = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(),
        progress_bars=base.ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    context = gx.get_context(project_config=configuration, mode="ephemeral")
    measurements = context.data_sources.add_pandas("slide").add_dataframe_asset("measurements")
    return gx, measurements.add_batch_definition_whole_dataframe("one slide")


def _build_check_result(limit: Limit, *, passed: bool) -> CheckResult:
    tier, observed = (
        (Tier.UNMEASURED, None) if math.isnan(limit.observed) else (limit.tier, float(limit.observed))
    )
    if observed is None:
        message = f"{limit.label} could not be measured. Look at the scan."
    elif passed:
        message = f"{limit.label} is within the limits."
    elif limit.low is not None and limit.observed < limit.low:
        message = limit.too_low.format(observed=limit.observed, limit=limit.low)
    else:
        message = limit.too_high.format(observed=limit.observed, limit=limit.high)
    title = limit.titles[not passed] if limit.titles else limit.label
    return CheckResult(
        limit.name, tier, passed, observed, message, limit.low, limit.high, limit.label, limit.unit, title
    )
