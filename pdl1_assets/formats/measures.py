"""Recognize the measure, antibody clone or other quantity that a heading names."""

import re
from functools import lru_cache

from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.measures import list_measures
from pdl1_assets.formats.headings import normalize_words
from pdl1_assets.formats.sheet import normalize_symbols

# The patterns match the output of `normalize_words`. Terms without \b also match in compound words.
_MEASURES = {
    "IC": r"\b(?:ics?|icp|ips)\b|\b(?:im+u+n|inmun)(?:es?|ita\w+|[cz]ell\w*)\b|免疫细胞|免疫細胞",
    "TPS": r"\b(?:tps|tcs?)\b|\btumou?r ?(?:cells?|proportion|zell\w*)\b"
    r"|\bcel+ul\w+ tumora\w+|肿瘤细胞|腫瘍細胞",
    "CPS": r"\bcps\b|\bcombined\b",
    "TAP": r"\btap\b|\btumou?r area positivity",
    "H-score": r"\bh ?score|\bhisto ?score",
    "a composite score": r"\b(?:allred|irs|remmele|quick ?score|mel score|gleason)\b",
    "TILs": r"\b[si]?tils?\b|\binfiltrating lymphocytes",
    "another marker": r"\b(?:ki 67|(?:mib|pd) 1|her 2|cd \d+|pd ?l 2|er|pg?r|alk|egfr)\b",
}
_MEASURE_PATTERNS = {
    measure.clinical_name: re.compile(rf"\b{re.escape(normalize_words(measure.clinical_name))}\b")
    for measure in list_measures().values()
} | {name: re.compile(pattern) for name, pattern in _MEASURES.items()}
_CLONE = re.compile(r"\b(?:22 c 3|28 8|73 10|sp \d{3}|e 1 l 3 n|cal 10|qr 1|zr 3)\b")
_OTHER_QUANTITY = re.compile(
    r"intens(?:it|id|y)|strength|starke|confian|confiden|konfidenz|certain|certitude|certeza|sicherheit"
    r"|qualit|calidad|difficult|probabilit|cellularit|purity|gehalt|necros|nekros|anzahl|gewicht"
    r"|强度|強度|年龄|年齢|интенсивн|возраст"
    r"|\b(?:age|alter|edad|eta|idade|leeftijd|wiek|alder|years?|months?|days|hours|minutes?|seconds|secs?"
    r"|duration|dauer|int|conf|weight|height|bmi|size|diameter|thickness|grosse|taille|[mcμu]m|counts?"
    r"|(?:number|no|n|nombre|numero) (?:of|de|cells)|total cells|content|density|magnification"
    r"|survival|os|pfs|ecog"
    r"|tmb|cut ?off|threshold|stage|stadium|background"
    r"|weak|moderate|negative cells|sd|sem|variance|kappa|delta|diff)\b"
)
# These match the heading as written: percentages of one intensity, counts and fractions.
_OTHER_UNIT = re.compile(
    r"(?<!\w)[123]\+|%\s*(?:strong|neg)|(?:strong|negative)\W*%|\(n\)|#\s*[^\W\d]|^[^%]*fraction[^%]*$"
)
_VIABILITY = re.compile(r"^(?!.*\b(?:tps|tc|ic|positive|stain\w*)\b).*\b(?:viable|total|evaluable)\b")
_QUANTITY_WITHOUT_MEASURE = re.compile(
    r"\b(?:area|flache|tumou?r|stroma|grade|grading|grado|cores?|blocks?)\b"
)
_SCORE_WORD = re.compile(
    r"\b(?:scores?|value|percent|percentage|pct|pd ?l 1|result|status|rating|label|class|category|positive"
    r"|positivity|expression|wert|ergebnis|prozent|anteil|resultat|resultado|pourcentage|porcentaje)\b"
)
_FILLER_WORD = re.compile(r"\b(?:of|in|cells?|area|estimate|star|stained|staining|ihc|0 100|0 3)\b")
_SCALE = re.compile(r"(?:[(\[]\s*|(?<![\w.-])(?=0\s*(?:-|to)))(\d+)\s*(?:-|to)\s*(\d+)")
_CLASS_WORD = re.compile(
    r"\b(?:class|classe|clase|klasse|category|kategorie|categori[ae]|level|grade|0 1 2 3)\b"
)


@lru_cache(maxsize=4096)
def find_measures(text: str) -> frozenset[str]:
    words = normalize_words(text)
    return frozenset(name for name, pattern in _MEASURE_PATTERNS.items() if pattern.search(words))


def find_clones(text: str) -> set[str]:
    return {clone.replace(" ", "").upper() for clone in _CLONE.findall(normalize_words(text))}


def has_score_word(heading: str) -> bool:
    return bool(_SCORE_WORD.search(normalize_words(heading)) or find_measures(heading))


def is_generic_heading(heading: str) -> bool:
    """Whether the heading only describes the score, as `PD-L1 TPS (%)` does, and so names no reader."""
    words = normalize_words(heading)
    for pattern in (_CLONE, *_MEASURE_PATTERNS.values(), _SCORE_WORD, _FILLER_WORD):
        words = pattern.sub("", words)
    return bool(heading) and not words.strip()


@lru_cache(maxsize=4096)
def is_class_heading(heading: str) -> bool:
    """Whether the numbers below the heading are class codes instead of percentages."""
    has_class_word = "%" not in heading and _CLASS_WORD.search(normalize_words(heading))
    return bool(has_class_word) or _find_scale(heading) == (0, 3)


def find_heading_conflict(heading: str, assay: Assay) -> str | None:
    """Return what a column heading names instead of the score of `assay`, or None."""
    words, measures = normalize_words(heading), find_measures(heading)
    if (own_name := assay.primary_measure.clinical_name) not in _MEASURES:
        # The name may contain a word for another quantity, such as `density`.
        words = _MEASURE_PATTERNS[own_name].sub("", words)
    if others := measures - {own_name}:
        return f"names {min(others)}"
    if (own_clones := _get_clones(assay)) and (other_clones := find_clones(heading) - own_clones):
        return f"names the assay {min(other_clones)}"
    if (
        _OTHER_QUANTITY.search(words)
        or _VIABILITY.search(words)
        or _OTHER_UNIT.search(heading.casefold())
        or (not measures and _QUANTITY_WITHOUT_MEASURE.search(words))
    ):
        return "names another quantity"
    if (scale := _find_scale(heading)) and scale not in ((0, assay.primary_measure.maximum), (0, 3)):
        return f"names the scale {scale[0]} to {scale[1]}"
    return None


def find_title_conflict(title: str, assay: Assay) -> str | None:
    """Like `find_heading_conflict`, for free text, which may mention other measures beside its own."""
    measures, clones, own_clones = find_measures(title), find_clones(title), _get_clones(assay)
    if re.search(r"\bpd ?l 1\b", normalize_words(title)):
        # In `PD-L1 in HER2-low tumours` the other marker describes the cohort.
        measures -= {"another marker"}
    if measures and assay.primary_measure.clinical_name not in measures:
        return f"names {min(measures)}"
    if clones and own_clones and not clones & own_clones:
        return f"names the assay {min(clones)}"
    return None


def _get_clones(assay: Assay) -> set[str]:
    # An assay that extends another inherits its description, so the name has precedence.
    return find_clones(assay.name) or find_clones(assay.description)


def _find_scale(heading: str) -> tuple[int, int] | None:
    match = _SCALE.search(normalize_symbols(heading))
    return (int(match[1]), int(match[2])) if match and int(match[1]) <= 1 else None
