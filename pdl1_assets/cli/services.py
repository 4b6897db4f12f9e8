"""`pdl1 up`, `pdl1 stop`, `pdl1 alerts` and `pdl1 doctor`"""

from typing import Annotated, Literal

import typer

from pdl1_assets.cli.exits import ExitStatus
from pdl1_assets.cli.printing import print_line, print_table
from pdl1_assets.domain.errors import UsageError


def up(
    port: Annotated[
        int, typer.Option(min=1, max=65534, help="The Dagster UI's port. The viewer takes the next.")
    ] = 3000,
    host: Annotated[
        str,
        typer.Option(
            help="The address to listen on. Without PDL1_PROXY_SECRET, whoever reaches it sees all."
        ),
    ] = "127.0.0.1",
    only: Annotated[
        Literal["webserver", "daemon", "viewer"] | None,
        typer.Option(help="Run one service, with its log on stderr, as in a container."),
    ] = None,
) -> None:
    """Watch the inbox, send alerts, and serve the viewer and the Dagster UI, until Ctrl-C.

    Scans, manifests, label sheets and annotations in PDL1_HOME/inbox/ASSAY are ingested once they have
    stopped changing. A service that stops is started again.
    """
    from pdl1_assets.services.admin import serve

    serve.run_services(host, port, only, lambda line: print(line, flush=True))


def stop() -> None:
    """Stop `pdl1 up` and the embedded Postgres. The next command starts Postgres again."""
    from pdl1_assets.db.connection import stop_embedded_server
    from pdl1_assets.orchestration.stopping import stop_services

    was_up, was_running = stop_services(), stop_embedded_server()
    print("Stopped." if was_up or was_running else "Nothing was running.")


def alerts(
    number: Annotated[int | None, typer.Argument(min=1, max=2**31, help="Show this alert's files.")] = None,
    test: Annotated[bool, typer.Option("--test", help="Send a message to each of PDL1_ALERT_URLS.")] = False,
) -> None:
    """List the open alerts and the week's others, or name the files behind one."""
    from pdl1_assets.db import alerts as alert_queries
    from pdl1_assets.db.connection import begin_transaction

    if test:
        _send_test_alert()
        return
    with begin_transaction() as db:
        if number is None:
            records = alert_queries.list_recent_alerts(db)
        elif message := alert_queries.get_alert_message(db, number):
            for line in [message.title, *message.body.splitlines(), ""]:
                print_line(line)
            records = alert_queries.list_alert_files(db, number)
        else:
            raise UsageError(f"There is no alert {number}. `pdl1 alerts` lists them.")
    if records:
        print_table(list(records[0]), [list(row.values()) for row in records])
    elif number is None:
        print_line("No alert is open, and none was raised this week.")


def doctor() -> None:
    """Check the set-up, and say what to do about each fault. Exits with 1 if there is one."""
    from pdl1_assets.services.admin.doctor import run_diagnostics

    findings = run_diagnostics()
    print_table(["check", "result", "detail"], [[f.check, f.result, f.detail] for f in findings])
    if any(finding.result == "fault" for finding in findings):
        raise typer.Exit(ExitStatus.FAILED)


def _send_test_alert() -> None:
    from pdl1_assets.domain.alerts import AlertMessage
    from pdl1_assets.services.ingestion.alerts import get_alert_targets, send_alert

    if not (targets := get_alert_targets()):
        raise UsageError("PDL1_ALERT_URLS names no target.")
    message = AlertMessage("PD-L1 alert test", "Alerts from pdl1 reach you. Nothing is wrong.")
    outcomes = {name: send_alert(target, message) for name, target in targets.items()}
    for name, is_delivered in outcomes.items():
        print(
            f"{name}: {'delivered' if is_delivered else 'not delivered. Check its address and its server.'}"
        )
    if not all(outcomes.values()):
        raise typer.Exit(ExitStatus.FAILED)
