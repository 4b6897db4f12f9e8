"""Divide slides into training and test sets, and into folds: by patient, stratified and seeded."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from pdl1_assets.domain.arrays import BoolArray, IntArray
from pdl1_assets.domain.errors import InputError
from pdl1_assets.domain.experiments import Design, Experiment, LabelledSlide, Subset


def split_slides(
    slides: Sequence[LabelledSlide],
    design: Design,
    experiment: Experiment,
    previous_splits: Mapping[str, Subset],
) -> dict[str, Subset]:
    """Return each patient's split. A patient in `previous_splits` keeps it, even if the label has changed."""
    external = _find_external_patients(slides, experiment) if design == "separate" else set()
    test_set: Subset = "internal" if design == "separate" else "combined"
    splits: dict[str, Subset] = dict.fromkeys(external, "external")
    for patients in _group_patients_by_class(
        [slide for slide in slides if slide.group not in external], experiment.seed
    ):
        splits |= {
            p: previous_splits[p] for p in patients if previous_splits.get(p) in ("training", test_set)
        }
        new = [patient for patient in patients if patient not in splits]
        test_count = max(1, round(experiment.split.test_share * len(patients)))
        missing_count = np.clip(
            test_count - sum(splits.get(patient) == test_set for patient in patients), 0, len(new)
        )
        # Even spacing in a list that is sorted by site samples each site proportionally.
        test_indices = set(((np.arange(missing_count) + 0.5) * len(new) / max(missing_count, 1)).astype(int))
        splits |= {
            patient: test_set if index in test_indices else "training" for index, patient in enumerate(new)
        }
    _validate_training_size(
        [slide for slide in slides if splits[slide.group] == "training"], design, experiment
    )
    return splits


def assign_folds(groups: Sequence[str], positive: BoolArray, folds: int, seed: int) -> IntArray:
    """Return the (slide,) fold indices. Patients are assigned round-robin by class, so folds have both."""
    labels: dict[str, set[bool]] = defaultdict(set)
    for group, label in zip(groups, positive, strict=True):
        labels[group].add(bool(label))
    ordered = sorted(labels, key=lambda group: (np.mean(list(labels[group])), _get_shuffle_key(group, seed)))
    fold_by_group = {group: index % folds for index, group in enumerate(ordered)}
    return np.array([fold_by_group[group] for group in groups])


def _get_shuffle_key(group: str, seed: int) -> bytes:
    """Return a sort key that is independent of the other patients and of library versions."""
    return hashlib.sha256(f"{seed} {group}".encode()).digest()


def _group_patients_by_class(slides: Sequence[LabelledSlide], seed: int) -> list[list[str]]:
    """Return the patients with a positive slide and the others, each sorted by site and shuffle key."""
    site_by_patient = {slide.group: (slide.site or "").casefold() for slide in slides}
    positive = {slide.group for slide in slides if slide.positive}
    return [
        sorted(patients, key=lambda patient: (site_by_patient[patient], _get_shuffle_key(patient, seed)))
        for patients in (positive, site_by_patient.keys() - positive)
    ]


def _find_external_patients(slides: Sequence[LabelledSlide], experiment: Experiment) -> set[str]:
    if without_site := [slide.name for slide in slides if not slide.site]:
        raise InputError(
            f"The separate design needs every slide's site, and {len(without_site)} have none, such as "
            f"{without_site[0]}. Add a `site` column to the manifest, and run `pdl1 manifest import`."
        )
    sites = {str(slide.site).casefold(): str(slide.site) for slide in slides}
    for site in experiment.split.external_sites:
        if site.casefold() not in sites:
            raise InputError(
                f"No usable slide is from the site {site!r}. Correct `external_sites`: "
                f"the slides are from {', '.join(sorted(sites.values()))}."
            )
    external_sites = {site.casefold() for site in experiment.split.external_sites}
    external = {slide.group for slide in slides if str(slide.site).casefold() in external_sites}
    for slide in slides:
        if slide.group in external and str(slide.site).casefold() not in external_sites:
            raise InputError(
                f"The patient of {slide.name} also has a slide at an external site, and would be on both "
                "sides of the split. Correct the manifest, or name one of the slides in `leave_out`."
            )
    return external


def _validate_training_size(
    training: Sequence[LabelledSlide], design: Design, experiment: Experiment
) -> None:
    folds = experiment.tuning.folds
    for positive, label in ((True, "positive"), (False, "negative")):
        patients = len({slide.group for slide in training if slide.positive == positive})
        if patients < folds:
            raise InputError(
                f"Too few {label} slides. With the test set aside, the {design} design has {label} slides of "
                f"{patients} patients to train on, and tuning over {folds} folds needs {folds}. "
                f"Score and label more {label} slides."
            )
