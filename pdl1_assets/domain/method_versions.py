"""The version of each asset's and check's method, where it is above 1.

Raise one whenever the same inputs would give another value. It enters the fingerprint, and the views mark the
scores of lower versions as outdated. The table is apart from the methods, which are slow to import.
"""

METHOD_VERSIONS = {
    "slide_metadata": 2,
    "tile_store": 2,
    "stain_quality": 2,
    "staining": 2,
    "slide_annotations": 2,
    "roi_mask": 3,
    "ic_estimate": 5,
    "cell_table": 3,
    "tps_score": 5,
}
