"""Great Expectations' results as one page that loads nothing from elsewhere.

Its own site needs a dozen files from CDNs, and lists failing values without the slides that they belong to.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from jinja2 import Template

from pdl1_assets.domain.measures import list_measures
from pdl1_assets.domain.quality import Observations, format_limits, format_quantity
from pdl1_assets.domain.scores import CheckResult
from pdl1_assets.quality.expectations import find_failed_rows

SUITE_TITLES = {
    "stain_quality": "Staining",
    "control_reading": "Controls",
    **{measure.step.name: measure.label for measure in list_measures().values()},
    "reference_scores": "Labels",
    "cohort_scores": "Scores",
}
MAX_LISTED_FAILURES = 50


@dataclass(frozen=True)
class _Expectation:
    name: str
    label: str
    limits: str
    passed: bool
    summary: str
    failures: Sequence[tuple[str, str, str]] = ()
    """The slide_id, name and observed value of each listed slide."""


def render_data_docs(
    observations: Sequence[Observations], cohort_results: Mapping[tuple[str, str], Sequence[CheckResult]]
) -> str:
    """`cohort_results` is keyed by asset and assay."""
    suites: dict[str, dict[str, list[_Expectation]]] = defaultdict(lambda: defaultdict(list))
    for column in observations:
        suites[column.asset][column.assay].append(_validate_slides(column))
    for (asset, assay), results in cohort_results.items():
        for result in results:
            limits = format_limits(result.low, result.high, result.unit)
            expectation = _Expectation(result.check_name, result.label, limits, result.passed, result.message)
            suites[asset][assay].append(expectation)
    template = Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"), autoescape=True)
    return str(template.render(suites=suites, titles=SUITE_TITLES, built_at=datetime.now(UTC)))


def _validate_slides(column: Observations) -> _Expectation:
    """Use the limits that the slides were checked by, so that the page agrees with the stored results."""
    rows = [(column.low, value, column.high) for value in column.observed]
    failed = sorted(find_failed_rows(column.asset, rows))
    summary = (
        f"{len(failed):,} of {len(rows):,} slides fail." if failed else f"Slides checked: {len(rows):,}."
    )
    if len(failed) > MAX_LISTED_FAILURES:
        summary += f" The newest {MAX_LISTED_FAILURES} follow; the view qc_results has all."
    failures = [
        (
            column.slide_ids[index],
            column.slide_names[index],
            format_quantity(column.observed[index], column.unit),
        )
        for index in failed[:MAX_LISTED_FAILURES]
    ]
    limits = format_limits(column.low, column.high, column.unit)
    return _Expectation(column.check_name, column.label, limits, not failed, summary, failures)
