"""The files of issued reports, which are immutable."""

from pathlib import Path

from pdl1_assets.domain.cohort import IssuedReport
from pdl1_assets.settings import get_settings
from pdl1_assets.store.atomic import write_atomically


def get_reports_directory(assay: str) -> Path:
    return get_settings().get_data_directory("reports", assay)


def get_page_path(report: IssuedReport) -> Path:
    return get_reports_directory(report.assay) / report.file_name


def get_plot_path(report: IssuedReport) -> Path:
    return get_page_path(report).with_suffix(".png")


def save_report(report: IssuedReport, page: str, main_plot: bytes | None) -> None:
    for path, content in ((get_plot_path(report), main_plot), (get_page_path(report), page.encode())):
        if content is not None:
            with write_atomically(path) as temporary_path:
                temporary_path.write_bytes(content)
