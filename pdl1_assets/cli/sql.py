"""`pdl1 sql`"""

from typing import Annotated

import typer

from pdl1_assets.cli.score import FormatOption


def sql(
    query: Annotated[str | None, typer.Argument(help="One statement. It cannot change anything.")] = None,
    form: FormatOption = "table",
) -> None:
    """Run a read-only query. Without one, list the views and print how to connect.

    \b
    Example:
      pdl1 sql "SELECT slide, measure, value, category FROM current_scores" --format csv
    """
    from pdl1_assets.cli.printing import print_line, print_table
    from pdl1_assets.db.connection import format_psql_command
    from pdl1_assets.db.user_queries import describe_views, run_read_only

    table = describe_views() if query is None else run_read_only(query)
    print_table(table.columns, table.rows, form)
    if query is None:
        print_line()
        print_line("Connect with psql, or give the same values to any other Postgres client:")
        print_line(f"  {format_psql_command()}")
