"""Format scores, times and messages for the viewer and the reports."""

import re
from datetime import datetime

from markupsafe import Markup, escape

from pdl1_assets.domain.measures import list_measures
from pdl1_assets.domain.scores import PROBABILITY, format_rounded_down


def get_measure_label(name: str) -> str:
    return list_measures()[name].label if name in list_measures() else format_identifier(name)


def format_identifier(name: str) -> str:
    return name.replace("_", " ").capitalize()


def format_score(value: float, measure: str) -> str:
    """`measure` may be missing from the registry: a classifier's probability, or a removed measure."""
    default_suffix = "%" if measure == PROBABILITY else ""
    suffix = list_measures()[measure].suffix if measure in list_measures() else default_suffix
    return format_rounded_down(value, 2 if 0 < value < 1 else 1) + suffix


def format_timestamp(time: datetime) -> str:
    local = time.astimezone()
    return f"{local.day} {local:%b %Y, %H:%M %Z}"


def format_message(message: str) -> Markup:
    """Convert a plain-text `message` to HTML, with unit symbols and <code> for backticks."""
    with_units = re.sub(r" (um|mm)2\b", lambda unit: " µm²" if unit[1] == "um" else " mm²", message)
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(with_units))))
