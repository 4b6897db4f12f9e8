"""Which browsers and names the viewer has shown a slide's score to.

They are stored in the table `sightings`, whose column `onlooker` holds a viewer id.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from pdl1_assets.db.connection import Connection, execute_sql
from pdl1_assets.domain.labels import normalize_reader_name

_SCANS_OF_SLIDE = """
    SELECT other.slide_id
    FROM canonical_scans AS scan, list_related_scans(scan.canonical_id) AS related (slide_id)
    JOIN canonical_scans AS other USING (slide_id)
    WHERE scan.slide_id = :slide_id AND other.canonical_id = scan.canonical_id
"""


@dataclass(frozen=True)
class Identity:
    name: str
    """Empty until the user gives one."""
    browser: str
    authenticated: bool
    """Whether `name` came from the login proxy."""

    @property
    def anonymous_id(self) -> str:
        return f"anonymous browser {self.browser}"

    @property
    def user_id(self) -> str:
        return f"name {normalize_reader_name(self.name)}" if self.name else self.anonymous_id

    @property
    def viewer_ids(self) -> list[str]:
        return [self.user_id, f"browser {self.browser}"]


def record_score_views(db: Connection, slide_ids: Iterable[str], identity: Identity) -> None:
    """Ids of unregistered slides are ignored."""
    statement = """
        INSERT INTO sightings
        SELECT slide_id, viewer_id, 0 FROM slides, unnest(CAST(:viewer_ids AS text[])) AS viewer_id
        WHERE slide_id = ANY(:slide_ids) ORDER BY 1, 2 ON CONFLICT DO NOTHING
    """
    execute_sql(db, statement, slide_ids=list(slide_ids), viewer_ids=identity.viewer_ids)


def assign_anonymous_views(db: Connection, identity: Identity) -> None:
    """The first name given in a browser takes over the views that it made without a name."""
    statement = """
        WITH assigned AS (DELETE FROM sightings WHERE onlooker = :anonymous_id RETURNING slide_id)
        INSERT INTO sightings SELECT slide_id, :user_id, 0 FROM assigned ON CONFLICT DO NOTHING
    """
    if identity.name:
        execute_sql(db, statement, anonymous_id=identity.anonymous_id, user_id=identity.user_id)


def has_viewed_score(db: Connection, slide_id: str, identity: Identity) -> bool:
    """Any scan of the same slide counts, and so does a decision under that name from the command line."""
    scan_ids = list(execute_sql(db, _SCANS_OF_SLIDE, slide_id=slide_id).scalars())
    views = "SELECT count(*) FROM sightings WHERE slide_id = ANY(:scan_ids) AND onlooker = ANY(:viewer_ids)"
    if execute_sql(db, views, scan_ids=scan_ids, viewer_ids=identity.viewer_ids).scalar():
        return True
    authors = """
        SELECT person FROM decisions WHERE slide_id = ANY(:scan_ids) AND action IN ('sign', 'override')
        UNION
        SELECT person FROM cell_edits WHERE slide_id = ANY(:scan_ids) AND action <> 'sample'
        UNION
        SELECT signed_by FROM case_signatures JOIN slides ON content_hash = ANY(content_hashes)
        WHERE slide_id = ANY(:scan_ids)
    """
    return normalize_reader_name(identity.name) in map(
        normalize_reader_name, execute_sql(db, authors, scan_ids=scan_ids).scalars()
    )


def list_agreement_report_slides(db: Connection, report_id: int) -> list[str]:
    statement = """
        SELECT DISTINCT slide_id FROM matched_labels JOIN reports USING (assay, measure, round)
        WHERE report_id = :report_id AND imported_at <= issued_at AND slide_id IS NOT NULL
    """
    return list(execute_sql(db, statement, report_id=report_id).scalars())


def list_accuracy_report_slides(db: Connection, experiment: str) -> list[str]:
    statement = "SELECT slide_id FROM experiment_slides WHERE experiment = :experiment"
    return list(execute_sql(db, statement, experiment=experiment).scalars())


def list_data_docs_slides(db: Connection) -> list[str]:
    """Data Docs name the slides that failed a check, with the measured values."""
    return list(execute_sql(db, "SELECT DISTINCT slide_id FROM check_results WHERE NOT passed").scalars())
