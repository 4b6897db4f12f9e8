"""Find other spellings of erased slides' names, and texts that contain them."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from difflib import get_close_matches

Tokens = tuple[str, ...]
FILE_SUFFIX = re.compile(r"(\.ome)?\.(svs|ndpi|mrxs|scn|bif|tiff?|dcm|czi|vsi|png|jpe?g)$", re.IGNORECASE)
MIN_SIMILARITY = 0.8


def split_tokens(text: str) -> Tokens:
    """Split into words and numbers, ignoring case, accents, punctuation, leading zeros and a file suffix."""
    decomposed = unicodedata.normalize("NFKD", FILE_SUFFIX.sub("", text.strip()).casefold())
    plain = "".join(character for character in decomposed if not unicodedata.combining(character))
    return tuple(token.lstrip("0") or "0" for token in re.findall(r"\d+|[^\W\d_]+", plain))


def find_mentions(texts: Iterable[str], names: Iterable[str]) -> list[str]:
    """Return the texts that contain all tokens of one of `names`, in sequence."""
    phrases = {_join_tokens(name) for name in names if split_tokens(name)}
    joined = {text: _join_tokens(text) for text in texts}
    return sorted(text for text, tokens in joined.items() if any(phrase in tokens for phrase in phrases))


def classify_spellings(
    candidates: Collection[str],
    names: Collection[str],
    other_names: Collection[str],
    patients: Collection[str],
) -> tuple[list[str], list[str]]:
    """Return the `candidates` that certainly spell one of `names`, and those that only may.

    A candidate that also spells one of `other_names`, which belong to slides that stay, is never certain.
    Nor is one that only contains the ID of one of `patients`.
    """
    own_tokens = set(map(split_tokens, names)) - {()}
    other_tokens = set(map(split_tokens, other_names))
    own_keys = ["".join(tokens) for tokens in own_tokens]
    mentions = set(find_mentions(candidates, [*names, *patients]))
    certain: list[str] = []
    possible: list[str] = []
    for candidate in sorted({*candidates} - {*names} - {*other_names}):
        tokens = split_tokens(candidate)
        if tokens in own_tokens:
            (possible if tokens in other_tokens else certain).append(candidate)
        elif tokens not in other_tokens and (
            candidate in mentions or get_close_matches("".join(tokens), own_keys, 1, MIN_SIMILARITY)
        ):
            possible.append(candidate)
    return certain, possible


def _join_tokens(text: str) -> str:
    return f" {' '.join(split_tokens(text))} "
