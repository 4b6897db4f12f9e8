"""Format results, checks, images and links for the Dagster UI."""

import base64
from collections.abc import Sequence
from typing import Any

import dagster as dg

from pdl1_assets.domain.quality import format_limits, format_quantity, round_significant
from pdl1_assets.domain.results import Result
from pdl1_assets.domain.scores import CheckResult, Score, format_rounded_down
from pdl1_assets.domain.steps import Step
from pdl1_assets.pipeline.runner import get_stored_result

VIEWER_REDIRECT_PATH = "/viewer/"
"""The webserver redirects it to the viewer, whose port is not known when a command writes a link."""


def build_viewer_link(path: str) -> dg.UrlMetadataValue:
    return dg.MetadataValue.url(VIEWER_REDIRECT_PATH + path)


def embed_image(data: bytes, image_format: str) -> dg.MetadataValue[str]:
    return dg.MetadataValue.md(
        f"![preview](data:image/{image_format};base64,{base64.b64encode(data).decode()})"
    )


def build_result_metadata(step: Step, slide_id: str, result: Result) -> dict[str, Any]:
    metadata: dict[str, Any] = {result.outcome: result.reason}
    if result.outcome == "computed":
        metadata = {
            name: _round_value(value, is_score=step.value_type is Score)
            for name, value in result.facts.items()
            if value is not None
        }
        preview = get_stored_result(step, slide_id, result).preview_path
        if preview.exists() and preview.stat().st_size:
            metadata["preview"] = embed_image(preview.read_bytes(), "jpeg")
    return metadata | {"viewer": build_viewer_link(f"slides/{slide_id}")}


def build_check_result(
    asset: str,
    check_name: str,
    results: Sequence[CheckResult],
    skip_reason: str | None = None,
    severity: dg.AssetCheckSeverity = dg.AssetCheckSeverity.ERROR,
) -> dg.AssetCheckResult:
    failures = [result for result in results if not result.passed]
    first_tier = min((failure.tier for failure in failures), default=None)
    description = " ".join(failure.message for failure in failures if failure.tier == first_tier)
    metadata: dict[str, Any] = {result.check_name: _format_observation(result) for result in results}
    return dg.AssetCheckResult(
        check_name=check_name,
        passed=not failures,
        severity=severity,
        description=description
        or ("All within the limits." if results else f"Not checked. {skip_reason or ''}"),
        metadata=metadata | {"Data Docs": build_viewer_link(f"data-docs/#{asset}")},
    )


def _format_observation(result: CheckResult) -> str:
    limits = format_limits(result.low, result.high, result.unit)
    return f"{result.label}: {format_quantity(result.observed, result.unit)} ({limits})"


def _round_value(value: Any, *, is_score: bool) -> Any:
    if not isinstance(value, float):
        return value
    return float(format_rounded_down(value, 2)) if is_score else round_significant(value)
