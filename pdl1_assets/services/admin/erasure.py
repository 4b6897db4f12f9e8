"""Remove all that was derived from slides. Their scanner files are never touched."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from pdl1_assets.db import erasure
from pdl1_assets.db.connection import Connection, acquire_lock, begin_transaction
from pdl1_assets.db.dagster_cleanup import redact_status_reasons
from pdl1_assets.db.slides import delete_slides, get_slide, get_slide_by_name, lock_slide
from pdl1_assets.db.summaries import refresh_summaries_in_chunks
from pdl1_assets.domain.errors import InputError, UsageError
from pdl1_assets.orchestration.liveness import wait_for_runs
from pdl1_assets.orchestration.partitions import assay_partitions
from pdl1_assets.orchestration.runs import erase_mentions, erase_orphaned_partitions, erase_partition
from pdl1_assets.services.admin.name_mentions import classify_spellings, find_mentions
from pdl1_assets.services.agreement.cohort_checks import DATA_DOCS, build_data_docs
from pdl1_assets.services.experiments.runs import erase_experiment
from pdl1_assets.services.scoring.manifests import SLIDE_REGISTRY_LOCK
from pdl1_assets.settings import get_settings
from pdl1_assets.slides.files import list_slide_files
from pdl1_assets.store.atomic import remove_path
from pdl1_assets.store.backup_directories import remove_abandoned_backups
from pdl1_assets.store.pixel_cache import remove_slide_files
from pdl1_assets.store.reports import get_reports_directory


def plan_erasure(names: Sequence[str] = (), patient: str | None = None) -> erasure.ErasurePlan:
    """Return what erasing the slides `names` and all slides of `patient` would remove. Read-only."""
    with begin_transaction() as db:
        slides = [get_slide(db, slide_id) for slide_id in erasure.list_patient_slide_ids(db, patient)]
        paths = []
        unmatched_names = erasure.list_unmatched_label_names(db)
        for name in names:
            unreadable = erasure.find_unreadable_files(db, name)
            paths += unreadable
            if not (unreadable or name in unmatched_names) or erasure.is_slide_name(db, name):
                slides.append(get_slide_by_name(db, name))
        for slide in slides:
            with suppress(InputError, OSError):
                paths += [str(part) for part in list_slide_files(slide.path).parts if part != slide.path]
        slide_ids = sorted({slide.slide_id for slide in slides})
        label_names = [name for name in names if name in unmatched_names]
        plan = erasure.build_erasure_plan(db, slide_ids, patient, paths, label_names)
        patients = [*erasure.list_erased_patients(db, slide_ids), *([patient] if patient else [])]
        spellings, similar_names = classify_spellings(
            unmatched_names, plan.names, erasure.list_remaining_names(db, plan), patients
        )
        if spellings:
            plan = erasure.build_erasure_plan(db, slide_ids, patient, paths, [*label_names, *spellings])
        plan = replace(plan, other_spellings=spellings, similar_names=similar_names)
        plan = _add_mentions(db, plan, [*plan.names, *patients])
    if not any((plan.slide_ids, plan.paths, plan.manifest_row_ids, plan.label_ids, plan.case_signature_ids)):
        raise UsageError(f"No slide or manifest row has the patient {patient!r}.")
    return plan


def _add_mentions(db: Connection, plan: erasure.ErasurePlan, names: list[str]) -> erasure.ErasurePlan:
    """Redact a path only if its sheet has labels of these slides: other matches may be coincidental."""
    label_sources, other_texts = (
        find_mentions(texts, names) for texts in erasure.list_remaining_texts(db, plan)
    )
    redacted = {*label_sources} & {*plan.sheets}
    remaining = {*label_sources} - redacted | {*other_texts}
    return replace(plan, redacted_sources=sorted(redacted), remaining_mentions=sorted(remaining))


def execute_erasure(plan: erasure.ErasurePlan) -> None:
    """Delete the slide rows last, so that an interrupted erasure can be repeated."""
    remove_abandoned_backups()
    for experiment in plan.experiments:
        erase_experiment(experiment)
    with begin_transaction() as db:
        acquire_lock(db, SLIDE_REGISTRY_LOCK)
        erasure.add_tombstones(db, plan.slide_ids)
        reports = erasure.list_report_files(db, plan.report_ids)
        for assay, file_name in reports:
            for suffix in (".html", ".png"):
                remove_path((get_reports_directory(assay) / file_name).with_suffix(suffix))
        for assay in {assay for assay, _ in reports}:
            erase_partition(assay, assay_partitions)
        erasure.delete_planned_records(db, plan)
    data_docs = get_settings().home / DATA_DOCS
    had_data_docs = data_docs.exists()
    remove_path(data_docs)
    mentions = [*plan.slide_ids, *plan.paths, *plan.redacted_sources]
    erase_mentions(mentions)
    with begin_transaction() as db:
        redact_status_reasons(db, plan.slide_ids, plan.names)
    _erase_from_logs(mentions)
    erase_orphaned_partitions()
    delete_slide_data(plan.slide_ids)
    if had_data_docs:
        build_data_docs()


def delete_slide_data(slide_ids: Iterable[str]) -> None:
    """Delete only the slides' own rows, files and runs. The slides may be submitted again."""
    for slide_id in slide_ids:
        with begin_transaction() as db:
            wait_for_runs(db, slide_id)
            lock_slide(db, slide_id)
            erase_partition(slide_id)
            remove_slide_files(slide_id)
            delete_slides(db, [slide_id])
    # The summaries and the log of changes contain the slides' names.
    refresh_summaries_in_chunks()


def _erase_from_logs(mentions: list[str]) -> None:
    home, byte_strings = get_settings().home, [mention.encode() for mention in mentions]
    for log in (*home.glob("*.log"), *home.glob("logs/*.log")):
        lines = log.read_bytes().splitlines(keepends=True)
        if (kept := [line for line in lines if not any(word in line for word in byte_strings)]) != lines:
            # In place, since a running service holds the file open.
            log.write_bytes(b"".join(kept))
