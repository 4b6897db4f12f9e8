"""Compare the names that users give to batches, control lots and slides."""

import unicodedata


def fold_name(name: str | None) -> str:
    """Return a key that ignores case and Unicode normalization, as the SQL function `fold_name` does."""
    folded = unicodedata.normalize("NFKD", name or "").casefold()
    return folded.replace("\N{LATIN SMALL LETTER DOTLESS I}", "i").replace("i\N{COMBINING DOT ABOVE}", "i")
