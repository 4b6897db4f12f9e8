"""Logins and roles, through Caddy with the repository's Caddyfile."""

import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
import requests
from fastapi.openapi.utils import get_openapi
from starlette.datastructures import Headers

from pdl1_assets.domain.errors import UsageError
from pdl1_assets.orchestration.logins import AuthenticationError, authenticate_request
from pdl1_assets.settings import Settings, get_settings
from pdl1_assets.viewer.app import create_app
from pdl1_assets_tests.browser import start_viewer
from pdl1_assets_tests.deployment import get_breast_slide
from pdl1_assets_tests.manual import ROOT
from pdl1_assets_tests.processes import find_free_port, require_program, start_process, wait_until

SECRET, PASSWORD = "the secret of this test", "a password for this test"
READER, REVIEWER, SIGNER, OPERATOR = "reader", "reviewer", "Signer, Ünï", "operator"
PATH_VALUES = {"round_": "1", "content": "roi", "suffix": "geojson"}


@dataclass
class Proxy:
    url: str
    viewer_url: str
    certificate: Path

    def send(self, login, path, method="GET", headers=(), **options):
        with requests.Session() as session:
            request = requests.Request(
                method,
                self.url,
                headers={"Origin": self.url, **dict(headers)},
                auth=login and (login.encode(), PASSWORD),
                **options,
            ).prepare()
            # Set afterwards, since preparing a request resolves dot segments.
            request.url = self.url + path
            return session.send(request, verify=self.certificate, allow_redirects=False)


@pytest.fixture(scope="module")
def slide_id(deployment):
    return deployment.score_slide(deployment.write_scan("breast", get_breast_slide(5))).slide_id


@pytest.fixture(scope="module")
def proxy(slide_id, tmp_path_factory):
    caddy, directory = require_program("caddy"), tmp_path_factory.mktemp("caddy")
    hash_command = [caddy, "hash-password", "--plaintext", PASSWORD, "--bcrypt-cost", "4"]
    password_hash = subprocess.check_output(hash_command, text=True).strip()
    url = f"https://localhost:{find_free_port()}"
    environment = {
        "PDL1_PROXY_SECRET": SECRET,
        "PDL1_VIEWER_URL": url,
        "PDL1_REVIEWERS": f"another; {REVIEWER}",
        "PDL1_SIGNERS": SIGNER,
        "PDL1_OPERATORS": OPERATOR,
    }
    with start_viewer(environment) as viewer_url:
        environment |= {
            "PDL1_LOGINS": "\n".join(f'"{n}" {password_hash}' for n in (READER, REVIEWER, SIGNER, OPERATOR)),
            "PDL1_VIEWER_UPSTREAM": viewer_url,
            "PDL1_DAGSTER_UI_URL": f"https://localhost:{find_free_port()}",
            "PDL1_DAGSTER_UPSTREAM": viewer_url,
            "PDL1_PROXY_BIND": "127.0.0.1",
            "XDG_DATA_HOME": str(directory),
            "XDG_CONFIG_HOME": str(directory),
        }
        proxy = Proxy(url, viewer_url, directory / "caddy/pki/authorities/local/root.crt")

        def is_ready():
            with suppress(OSError):
                return proxy.send(READER, "/healthz").ok

        with start_process(caddy, "run", "--config", ROOT / "docker/Caddyfile", environment=environment):
            wait_until(is_ready)
            yield proxy


@pytest.fixture(scope="module")
def routes(slide_id):
    """The method and a concrete path of every route of the application."""
    app = create_app("")
    values = PATH_VALUES | {"slide_id": slide_id}
    return [
        (method.upper(), re.sub(r"{(\w+)}", lambda name: values.get(name[1], "0"), template))
        for template, operations in get_openapi(title="-", version="-", routes=app.routes)["paths"].items()
        for method in operations
        if template != "/healthz"
    ]


def post_decision(proxy, login, slide_id, action, headers=(), **values):
    version = proxy.send(login, f"/slides/{slide_id}/review").json()["version"]
    body = {"version": version, "reason": "A reason.", **values}
    return proxy.send(login, f"/slides/{slide_id}/{action}", "POST", headers, json=body)


def test_reader_is_refused_on_every_route_outside_the_blind_pages(proxy, routes):
    closed = [(method, path) for method, path in routes if not path.startswith("/blind") and path != "/"]
    assert len(closed) > 20
    for method, path in [*closed, ("GET", "/a-route-of-a-later-version"), ("GET", "/blindfold")]:
        response = proxy.send(READER, path, method, json={})
        assert (response.status_code, "is a reader's" in response.text) == (403, True), path
    assert proxy.send(READER, "/").headers["location"] == "/blind/"
    assert proxy.send(REVIEWER, "/").status_code == 200


@pytest.mark.parametrize("prefix", ["/blind/..", "/blind/%2e%2e", "/blind/static/../..", "/blind/1", "/"])
def test_reader_gets_no_panel_by_another_spelling_of_its_path(proxy, slide_id, prefix):
    assert proxy.send(READER, f"{prefix}/slides/{slide_id}/review").status_code in (403, 404)


def test_responses_to_a_reader_do_not_depend_on_the_score(deployment, proxy, routes, slide_id):
    def read_all_routes():
        responses = {
            (method, path): proxy.send(READER, path, method, json={"score": "5"})
            for method, path in routes
            if not path.endswith("/read")
        }
        return {route: (response.status_code, response.content) for route, response in responses.items()}

    before, scores = read_all_routes(), deployment.query_rows("SELECT value FROM current_scores")
    assert before["GET", f"/blind/1/slides/{slide_id}"][0] == 200
    points = [[0, 0], [700, 0], [700, 700], [0, 700]]
    assert post_decision(proxy, REVIEWER, slide_id, "draw", role="exclude", points=points).ok
    assert deployment.query_rows("SELECT value FROM current_scores") != scores
    assert read_all_routes() == before
    assert post_decision(proxy, SIGNER, slide_id, "sign", percent="7").ok
    assert post_decision(proxy, REVIEWER, slide_id, "hold").ok
    assert read_all_routes() == before


def test_only_signers_sign(proxy, routes, slide_id):
    signing = [(method, path) for method, path in routes if "sign" in path]
    assert signing
    for login in (REVIEWER, OPERATOR):
        for method, path in signing:
            response = proxy.send(login, path, method, json={})
            assert (response.status_code, "PDL1_SIGNERS" in response.text) == (403, True), path
    panels = {n: proxy.send(n, f"/slides/{slide_id}/review").json()["panel"] for n in (REVIEWER, SIGNER)}
    assert ['data-opens="sign-dialog' in panel for panel in panels.values()] == [False, True]


def test_client_cannot_choose_its_name(deployment, proxy, slide_id):
    claims = {
        "X-Forwarded-User": OPERATOR,
        "X_Forwarded_User": OPERATOR,
        "X-Proxy-Secret": "a guess",
        "Cookie": f"pdl1_name={OPERATOR}",
    }
    assert proxy.send(None, "/", headers=claims).status_code == 401
    assert proxy.send(READER, "/batches", headers=claims).status_code == 403
    assert (
        proxy.send(READER, "/batches", headers=claims | {"Connection": "X-Forwarded-User"}).status_code == 403
    )

    assert proxy.send(READER, f"/blind/2/slides/{slide_id}/read", "POST", claims, json={"score": "5"}).ok
    assert deployment.query_rows("SELECT reader, authenticated FROM reader_scores") == [
        {"reader": READER, "authenticated": True}
    ]
    assert post_decision(proxy, SIGNER, slide_id, "sign", claims, percent="9", person=OPERATOR).ok
    assert deployment.query_rows("SELECT signed_by, authenticated FROM signatures") == [
        {"signed_by": SIGNER, "authenticated": True}
    ]
    assert not deployment.run_cli("qc", "hold", slide_id, "--by", SIGNER, "--reason", "Typed.").returncode
    latest = "SELECT action, person, authenticated FROM audit_trail ORDER BY decided_at DESC LIMIT 2"
    assert [tuple(row.values()) for row in deployment.query_rows(latest)] == [
        ("hold", SIGNER, False),
        ("sign", SIGNER, True),
    ]


def test_viewer_refuses_every_request_that_bypasses_the_proxy(proxy, routes):
    headers = {"X-Forwarded-User": OPERATOR, "Cookie": f"pdl1_name={OPERATOR}", "Origin": proxy.viewer_url}
    for method, path in routes:
        response = requests.request(method, proxy.viewer_url + path, headers=headers, json={})
        assert (response.status_code, "only from its proxy" in response.text) == (403, True), path
    assert requests.get(f"{proxy.viewer_url}/healthz").ok


@pytest.mark.parametrize("names", [[], [b""], [b"a", b"b"], [b"\xff"], [b"a\tb"], [b"a" * 101]])
def test_request_from_the_proxy_needs_exactly_one_valid_name(names):
    config = Settings(proxy_secret=SECRET, user_header="X-Auth-Request-Email", signers="a@lab.test")
    headers = [(b"x-proxy-secret", SECRET.encode()), (b"x-forwarded-user", b"ignored")]
    with pytest.raises(AuthenticationError, match="X-Auth-Request-Email"):
        authenticate_request(Headers(raw=headers + [(b"x-auth-request-email", n) for n in names]), config)
    login = authenticate_request(Headers(raw=[*headers, (b"x-auth-request-email", b"a@lab.test")]), config)
    assert (login.name, login.may_sign, login.may_operate) == ("a@lab.test", True, False)


def test_roles_without_a_proxy_are_an_error(monkeypatch):
    monkeypatch.setenv("PDL1_SIGNERS", SIGNER)
    with pytest.raises(UsageError, match="PDL1_PROXY_SECRET"):
        get_settings()
