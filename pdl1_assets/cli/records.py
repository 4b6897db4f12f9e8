"""`pdl1 erase`, `pdl1 backup`, `pdl1 restore` and `pdl1 analyst`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pdl1_assets.cli.confirmation import YesOption, require_confirmation
from pdl1_assets.cli.printing import print_line, print_stderr
from pdl1_assets.domain.errors import UsageError

if TYPE_CHECKING:
    from pdl1_assets.db.erasure import ErasurePlan


def erase(
    slides: Annotated[list[str] | None, typer.Argument(metavar="[SLIDE]...", show_default=False)] = None,
    patient: Annotated[
        str | None, typer.Option(metavar="ID", help="Every slide of this patient, as the manifest has it.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would be erased.")] = False,
    yes: YesOption = False,
) -> None:
    """Permanently delete all data derived from slides.

    Their scans stay as they are, and the inbox does not ingest them again.
    """
    if not slides and patient is None:
        raise UsageError("Name the slides, or give --patient.")
    from pdl1_assets.services.admin import erasure as erasing

    plan = erasing.plan_erasure(slides or (), patient)
    for line in _format_erasure_plan(plan):
        print_line(line)
    if dry_run:
        print_line("This was a dry run: nothing was removed.")
        return
    require_confirmation("Erase these records permanently?", yes=yes)
    erasing.execute_erasure(plan)
    print_line("Erased.")


def _format_erasure_plan(plan: "ErasurePlan") -> list[str]:
    counts = {
        "Scores": plan.scores,
        "Readers' labels": len(plan.label_ids),
        "Agreement reports": len(plan.report_ids),
        "Case signatures": len(plan.case_signature_ids),
        "Manifest rows that wait for a scan": len(plan.manifest_row_ids),
    }
    lists = {
        "Slides, with their images, cells, annotations, decisions and Dagster runs": plan.slide_ids,
        "Other spellings of their names, whose labels go too": plan.other_spellings,
        "Sheet paths that contain their names, which other labels lose": plan.redacted_sources,
        "Similar names, whose labels stay unless you run `pdl1 erase NAME`": plan.similar_names,
        "Paths and reasons that contain their names, which stay in other records": plan.remaining_mentions,
        "Experiments that used them, which go too and can be run again": plan.experiments,
        "Models trained on them, which stay until you train new ones": plan.models,
        "Other slides that they held back, which stay held": plan.dependent_slide_ids,
        "Your own files, which stay until you delete them": sorted([*plan.paths, *plan.sheets]),
    }
    lines = [f"{label}: {count:,}" for label, count in counts.items() if count]
    for label, items in lists.items():
        lines += [f"{label}:", *(f"  {item}" for item in items)] if items else []
    return lines


def backup(directory: Annotated[Path, typer.Argument(help="A directory to create.")]) -> None:
    """Copy the database, results, models, reports and assay files. `pdl1 up` may keep running.

    The scans are not copied, nor the cached pixels that can be rebuilt from them.
    """
    from pdl1_assets.services.admin.backup import create_backup

    print_line(f"Wrote {len(create_backup(directory).sha256):,} files to {directory}.")


def restore(directory: Annotated[Path, typer.Argument(help="A directory that `pdl1 backup` wrote.")]) -> None:
    """Check a backup, and restore it into a new data directory or an empty database."""
    from pdl1_assets.services.admin.backup import restore_backup

    print(f"Restored the state of {restore_backup(directory).made_at.astimezone():%Y-%m-%d %H:%M %Z}.")
    print("If slides were erased since then, erase them again.")


def analyst(
    name: Annotated[str, typer.Argument(help="The name to log in with.")],
    remove: Annotated[bool, typer.Option("--remove", help="Remove the login.")] = False,
) -> None:
    """Give a person a database login that reads the views and nothing else, or a new password."""
    from pdl1_assets.db import analysts
    from pdl1_assets.db.connection import get_analyst_address

    if remove:
        analysts.remove_analyst(name)
        print(f"Removed {name}.")
        return
    address = get_analyst_address()
    print(f"postgresql://{name}:{analysts.add_analyst(name)}@{address}")
    print_stderr("The password is shown only this once. The views name patients as your manifests do.")
