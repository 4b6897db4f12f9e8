"""Names in a label sheet that match no slide, or several. A fuzzy match is only suggested."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches

# Each fuzzy search scans all slide names.
_MAX_FUZZY_SEARCHES = 10


@dataclass(frozen=True)
class UnmatchedName:
    name: str
    candidates: list[str]
    """The ids of the slides that share the name."""
    likely: str | None = None


def find_unmatched_names(names: Collection[str], slides_by_name: dict[str, list[str]]) -> list[UnmatchedName]:
    """Return the unmatched `names`. Those with candidates or a suggestion come first."""
    labelled = {slide for name in names for slide in slides_by_name.get(name, [])}
    unlabelled = {
        _normalize_name(name): name for name, slides in slides_by_name.items() if labelled.isdisjoint(slides)
    }
    unmatched, search_count = [], 0
    for name in names:
        candidates = slides_by_name.get(name, [])
        if len(candidates) > 1:
            unmatched.append(UnmatchedName(name, candidates))
        elif not candidates:
            likely = unlabelled.get(_normalize_name(name))
            if likely is None and search_count < _MAX_FUZZY_SEARCHES:
                search_count += 1
                closest = get_close_matches(_normalize_name(name), unlabelled, n=1, cutoff=0.75)
                likely = unlabelled.pop(closest[0]) if closest else None
            unmatched.append(UnmatchedName(name, [], likely))
    return sorted(unmatched, key=lambda entry: not (entry.candidates or entry.likely))


def _normalize_name(name: str) -> str:
    """Remove letter case, punctuation and leading zeros."""
    return re.sub(r"[\W_]|(?<!\d)0+(?=\d)", "", name.casefold())
