"""`pdl1 release`"""

from typing import TYPE_CHECKING, Annotated

import typer

from pdl1_assets.cli.printing import print_line, print_table
from pdl1_assets.cli.score import FormatOption
from pdl1_assets.domain.models import Role

if TYPE_CHECKING:
    from pdl1_assets.services.training.releases import ReleaseResult

app = typer.Typer(help="Release a trained model, or roll a release back.", no_args_is_help=True)

AssayOption = Annotated[str, typer.Option(metavar="NAME")]
AssayFilter = Annotated[str | None, typer.Option(metavar="NAME", help="Only this assay's.")]
AuthorOption = Annotated[str | None, typer.Option(metavar="NAME", help="Who decides. Default: your login.")]
ReasonOption = Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the record.")]


@app.command("list")
def list_models(assay: AssayFilter = None, form: FormatOption = "table") -> None:
    """List the trained models, and which are in use."""
    from pdl1_assets.services.training import releases

    print_table(
        ["model", "assay", "role", "in_use", "training_slides", "registered_at"],
        [
            [*row, registered_at.isoformat(" ", "seconds")]
            for *row, registered_at in (model.values() for model in releases.list_models(assay))
        ],
        form,
    )


@app.command()
def history(assay: AssayFilter = None, form: FormatOption = "table") -> None:
    """List every promotion and roll-back: who, when and why."""
    from pdl1_assets.services.training import releases

    print_table(
        ["released_at", "assay", "role", "action", "model", "released_by", "reason"],
        [
            [
                r.released_at.isoformat(" ", "seconds"),
                r.assay,
                r.role,
                r.action,
                r.model_id,
                r.released_by,
                r.reason,
            ]
            for r in releases.list_releases(assay)
        ],
        form,
    )


@app.command()
def promote(
    model: Annotated[str, typer.Argument(help="As `pdl1 release list` names it.")],
    by: AuthorOption = None,
    reason: ReasonOption = None,
) -> None:
    """Use a model for the slides of its assay from now on."""
    from pdl1_assets.services.training import releases

    _print_release(releases.promote_model(model, by=by, reason=reason))


@app.command()
def rollback(
    assay: AssayOption,
    role: Annotated[Role | None, typer.Option(help="Needed where the assay uses several models.")] = None,
    by: AuthorOption = None,
    reason: ReasonOption = None,
) -> None:
    """Undo the last promotion: return to the model before it, or to none."""
    from pdl1_assets.services.training import releases

    _print_release(releases.roll_back_model(assay, role, by=by, reason=reason))


@app.command()
def apply(assay: AssayOption, form: FormatOption = "table") -> None:
    """Score an assay's earlier slides again, with the models in use and the assay's current settings."""
    from pdl1_assets.cli.progress import track_slide_progress
    from pdl1_assets.cli.score_table import print_scoring_result
    from pdl1_assets.services.scoring import runs
    from pdl1_assets.services.training import releases

    with track_slide_progress() as progress:
        result = runs.rescore_slides(releases.list_slides_to_update(assay), progress)
    raise typer.Exit(print_scoring_result(result, form))


def _print_release(result: "ReleaseResult") -> None:

    release = result.release
    print_line(
        f"The {release.role.replace('_', ' ')} of {release.assay} is now {release.model_id or 'none'}."
    )
    if result.withdrawn_scores:
        print_line(f"Scores of the model before it that left current_scores: {result.withdrawn_scores:,}.")
    if result.is_validated:
        print_line("The cell classifier is validated, so its scores will be usable without a review.")
    elif result.is_validated is not None:
        print_line(
            "The cell classifier is not validated for this detector and these cut-offs, so slides still wait "
            "for a review. `pdl1 train cells` shows what is missing."
        )
    if release.model_id and result.missing_setting:
        print_line(f"No slide gets it until the assay's file says, under [stages]: {result.missing_setting}")
    elif release.model_id:
        print_line(f"New slides get it. For earlier ones: pdl1 release apply --assay {release.assay}")
