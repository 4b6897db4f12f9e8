"""The `pdl1` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import atexit
import gc
import sys
from io import TextIOWrapper
from typing import Annotated

import typer

from pdl1_assets.cli import (
    annotations,
    calibrate,
    cells,
    demo,
    experiment,
    export,
    labels,
    manifest,
    prune,
    qc,
    records,
    release,
    report,
    score,
    services,
    sql,
    train,
    worker,
)
from pdl1_assets.cli.exits import ExitStatus
from pdl1_assets.cli.printing import print_stderr
from pdl1_assets.domain.errors import Pdl1Error, UsageError
from pdl1_assets.startup import raise_gc_threshold

app = typer.Typer(
    help="Turn PD-L1 whole-slide scans into scores that you can query in SQL. For research use.",
    epilog="New here? Run `pdl1 demo`. Data lives in PDL1_HOME. "
    "Exit status: 0 success, 2 usage error, 3 some input was held or rejected, 1 anything else.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command()(demo.demo)
app.command()(score.score)
app.command()(score.rescore)
app.command()(sql.sql)
app.command()(calibrate.calibrate)
app.command()(services.up)
app.command()(services.stop)
app.command()(worker.worker)
app.command()(services.alerts)
app.command()(services.doctor)
app.command()(records.erase)
app.command()(prune.prune)
app.command()(records.backup)
app.command()(records.restore)
app.command()(records.analyst)
app.add_typer(annotations.app, name="annotations")
app.add_typer(cells.app, name="cells")
app.add_typer(qc.app, name="qc")
app.add_typer(experiment.app, name="experiment")
app.add_typer(export.app, name="export")
app.add_typer(labels.app, name="labels")
app.add_typer(manifest.app, name="manifest")
app.add_typer(report.app, name="report")
app.add_typer(release.app, name="release")
app.add_typer(train.app, name="train")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"pdl1-assets {version('pdl1-assets')}")
        raise typer.Exit


@app.callback()
def _read_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None: ...


def main() -> None:
    raise_gc_threshold()
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="pdl1")
    except (Pdl1Error, OSError) as error:
        print_stderr(f"Error: {error}")
        sys.exit(ExitStatus.USAGE_ERROR if isinstance(error, UsageError) else ExitStatus.FAILED)
    except Exception as error:
        from pdl1_assets.db.connection import format_operational_error

        if not (message := format_operational_error(error)):
            raise
        print_stderr(f"Error: {message}")
        sys.exit(ExitStatus.FAILED)
