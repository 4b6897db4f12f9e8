"""The inputs of the cohort checks, and the check results that Data Docs show."""

from dataclasses import dataclass

FRACTION = "fraction"
"""The unit of a value from 0 to 1. It is displayed as a percentage."""


@dataclass(frozen=True)
class CohortValues:
    """An assay's labels, or its scores. The lists hold slides' names."""

    slides: int
    lowest: float
    highest: float
    """Both are NaN if any value is missing."""
    orphans: list[str]
    duplicates: list[str]


@dataclass(frozen=True)
class Observations:
    """One check's observed values on the slides that had the same limits."""

    assay: str
    asset: str
    check_name: str
    label: str
    unit: str
    low: float | None
    high: float | None
    slide_ids: list[str]
    slide_names: list[str]
    observed: list[float | None]


def round_significant(value: float) -> float:
    """Keep four significant digits, and every digit before the point."""
    return round(value) if abs(value) >= 1000 else float(f"{value:.4g}")


def format_quantity(value: float | None, unit: str) -> str:
    if value is None:
        return "not measured"
    value, unit = (100 * value, "%") if unit == FRACTION else (value, unit)
    return f"{round_significant(round(value, 3)):,.10g}{'' if unit == '%' else ' '}{unit}".strip()


def format_limits(low: float | None, high: float | None, unit: str) -> str:
    bounds = {"at least": low, "at most": high}
    return ", ".join(
        f"{name} {format_quantity(bound, unit)}" for name, bound in bounds.items() if bound is not None
    )
