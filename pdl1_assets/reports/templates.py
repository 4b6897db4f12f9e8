"""The Jinja environment of the reports, with autoescaping."""

import base64

from jinja2 import Environment, PackageLoader, StrictUndefined


def create_report_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("pdl1_assets.reports", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["data_uri"] = lambda png: f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return environment
