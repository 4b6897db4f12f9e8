"""Read a deployment through its public interfaces only, so that every version can run this module."""

import requests

ARCHIVE_NAME = "release-0.1.0.tar.xz"
ORIGINAL_ROOT = "/tmp/pdl1-upgrade"
"""The directory in which the archive was written. The database stores absolute paths under it."""
PAINTED_IC, PAINTED_TPS = 5, 40

EXPORTS = (
    ("cells", "node", "csv"),
    ("cells", "node", "parquet"),
    ("cells", "node", "geojson"),
    ("explanation", "node", "png"),
    ("roi", "node", "csv"),
    ("roi", "breast", "csv"),
    ("roi", "breast", "geojson"),
)
CELL_KINDS = "kind=positive&kind=negative"
IMAGES = {
    "breast-thumbnail.jpg": ("breast", "thumbnail.jpg"),
    "breast-image.jpg": ("breast", "picture/1/0/0.jpg"),
    "breast-stain.png": ("breast", "stain/0/0/0.png"),
    "node-image.jpg": ("node", "picture/2/0/0.jpg"),
    "node-cells.png": ("node", f"cells/0/0/0.png?{CELL_KINDS}"),
}


def run_command(deployment, *arguments, exit_statuses=(0,)):
    result = deployment.run_cli(*arguments)
    assert result.returncode in exit_statuses, (arguments, result.stdout, result.stderr)
    return result.stdout


def read_views(deployment):
    """Return the rows of every public view as JSON values, with times as UTC."""
    names = [
        row["viewname"]
        for row in deployment.query_rows("SELECT viewname FROM pg_views WHERE schemaname = 'public'")
    ]
    query = "SELECT to_jsonb(v) AS row FROM set_config('TimeZone', 'UTC', true), {} AS v"
    return {name: [row["row"] for row in deployment.query_rows(query.format(name))] for name in sorted(names)}


def get_slide_ids(deployment):
    return {
        row["slide"]: row["slide_id"]
        for row in deployment.query_rows("SELECT slide, slide_id FROM slide_status")
    }


def write_exports(deployment, output_directory):
    for kind, slide, suffix in EXPORTS:
        run_command(deployment, "export", kind, slide, "--to", output_directory / f"{slide}-{kind}.{suffix}")


def download_images(deployment, viewer_url, output_directory):
    slide_ids = get_slide_ids(deployment)
    for file_name, (slide, route) in IMAGES.items():
        response = requests.get(f"{viewer_url}/slides/{slide_ids[slide]}/{route}")
        assert response.ok, (route, response.text)
        (output_directory / file_name).write_bytes(response.content)
