"""Display labels and number formatting for the viewer."""

import math
import re
from typing import Any

from pdl1_assets.reports.agreement.messages import format_count as format_count
from pdl1_assets.reports.formatting import format_identifier as format_identifier
from pdl1_assets.reports.formatting import format_message as format_message
from pdl1_assets.reports.formatting import format_score as format_score
from pdl1_assets.reports.formatting import format_timestamp as format_timestamp
from pdl1_assets.reports.formatting import get_measure_label as get_measure_label

GROUP_LABELS = {
    "all": "All",
    "review": "Needs review",
    "held": "Held",
    "awaiting_review": "Cell review",
    "borderline": "Borderline",
    "discordant": "Discordant",
    "waiting": "Waiting",
    "rejected": "Rejected",
    "signed": "Signed",
}
REGION_LABELS = {"all_tissue": "all tissue", "drawn_tumor": "drawn tumour"}
ROLE_LABELS = {
    "tumor": "Tumour",
    "tissue": "Tissue",
    "exclude": "Excluded",
    "include": "Included",
    "control": "Control",
}
CLASS_LABELS = {"tumor": "Tumour", "immune": "Immune", "stromal": "Stromal", "not_a_cell": "Not a cell"}
CELL_ACTION_LABELS = {
    "sample": "Sampled",
    "answer": "Answered",
    "teach": "Taught",
    "import": "Imported",
    "undo": "Undid cell labels",
}
ACTION_LABELS = {
    "hold": "Held",
    "override": "Hold overridden",
    "sign": "Signed",
    "supersede": "Replaced by a rescan",
    "baseline": "Accepted as baseline",
    "draw": "Regions changed",
}


def format_scale_position(value: float, maximum: float) -> str:
    """Return a CSS offset on a square-root scale, which separates the low cut-offs."""
    return f"{100 * math.sqrt(min(value, maximum) / maximum):.2f}%"


def format_provenance_value(value: Any) -> str:
    """Format a provenance entry, shortening SHA-256 hashes to 12 digits."""
    if isinstance(value, dict):
        return ", ".join(
            f"{name} {format_provenance_value(part)}" for name, part in value.items() if part is not None
        )
    return re.sub(r"\b([0-9a-f]{12})[0-9a-f]{52}\b", r"\1", str(value))
