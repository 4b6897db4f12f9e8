"""Run the compose file's commands, variables and health checks as subprocesses behind Caddy."""

import base64
import json
import os
import re
import ssl
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from pdl1_assets.db.connection import get_connection_keywords
from pdl1_assets.settings import get_settings
from pdl1_assets_tests.deployment import get_breast_slide
from pdl1_assets_tests.manual import ROOT
from pdl1_assets_tests.processes import (
    find_free_port,
    is_listening,
    require_program,
    start_process,
    wait_until,
)

DOCKER = ROOT / "docker"
REQUIRED = re.findall(r"^(PDL1_\w+)=", (DOCKER / "example.env").read_text(), re.MULTILINE)
APP_SERVICES = ["webserver", "viewer", "daemon", "worker"]
PASSWORD = "a password for this test"


def render_compose_config(variables):
    command = [require_program("docker-compose"), "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(command, cwd=DOCKER, env=variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def variables():
    hash_command = [require_program("caddy"), "hash-password", "--plaintext", PASSWORD, "--bcrypt-cost", "4"]
    password_hash = subprocess.check_output(hash_command, text=True).strip()
    return dict.fromkeys(REQUIRED, "a-secret-of-this-test") | {
        "PDL1_HOST": "localhost",
        "PDL1_SCANS": "/scanner",
        "PDL1_WATCH": "sp142-breast=/scans",
        "PDL1_LOGINS": "".join(f'\n"{name}" {password_hash}' for name in ("operator", "signer", "reader")),
        "PDL1_OPERATORS": "operator",
        "PDL1_SIGNERS": "signer",
    }


@pytest.mark.parametrize("name", REQUIRED)
def test_compose_fails_without_required_variable(name, variables):
    failure = render_compose_config(variables | {name: ""})
    assert failure.returncode
    assert name in failure.stderr


def test_only_proxy_publishes_ports_and_all_services_have_health_checks(variables):
    services = json.loads(render_compose_config(variables).stdout)["services"]
    assert [name for name, service in services.items() if "ports" in service] == ["proxy"]
    assert all(service["healthcheck"]["test"] for service in services.values())
    scans = [v for name in APP_SERVICES for v in services[name]["volumes"] if v["target"] == "/scans"]
    assert [volume["read_only"] for volume in scans] == [True] * len(APP_SERVICES)


def test_image_user_is_not_root_and_copied_paths_exist():
    dockerfile = (DOCKER / "Dockerfile").read_text()
    assert re.findall(r"^USER (.+)", dockerfile, re.MULTILINE) == ["1000"]
    copied = {
        name for line in re.findall(r"^COPY (\w.+) \S+$", dockerfile, re.MULTILINE) for name in line.split()
    }
    assert copied == set(
        re.findall(r"^!(.+)", (DOCKER / "Dockerfile.dockerignore").read_text(), re.MULTILINE)
    )
    assert all((ROOT / name).exists() for name in copied)


def test_inbox_scan_is_scored_and_viewer_requires_login(deployment, variables, tmp_path):
    dagster_port = find_free_port()
    while is_listening(dagster_port + 1):
        dagster_port = find_free_port()
    viewer, dagster, redis = find_free_port(), find_free_port(), find_free_port()
    local_replacements = {
        r"\b(0\.0\.0\.0|(viewer|webserver|redis)(?=:\d))": "127.0.0.1",
        r"\b3000\b": dagster_port,
        r"\b3001\b": dagster_port + 1,
        r"\b8443\b": viewer,
        r"\b8444\b": dagster,
        r"\b6379\b": redis,
        "redis-server": f"{require_program('redis-server')} --bind 127.0.0.1 --port {redis}",
        "redis-cli": f"redis-cli -p {redis}",
        "=/scans": f"={deployment.directory / 'scans'}",
        r"\$\$": "$",
    }
    text = render_compose_config(variables).stdout
    for pattern, replacement in local_replacements.items():
        text = re.sub(pattern, str(replacement), text)
    services = json.loads(text)["services"]
    services["proxy"]["command"] = [require_program("caddy"), "run", "--config", DOCKER / "Caddyfile"]
    overrides = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PDL1_DATABASE_URL": " ".join(f"{k}={v}" for k, v in get_connection_keywords(get_settings()).items()),
        "PDL1_WORKERS": "1",
        "PDL1_SETTLE_SECONDS": "1",
        "PDL1_PROXY_BIND": "127.0.0.1",
        "XDG_DATA_HOME": str(tmp_path),
        "XDG_CONFIG_HOME": str(tmp_path),
    }

    def get_environment(name):
        return services[name]["environment"] | overrides

    def is_healthy(name):
        kind, *command = services[name]["healthcheck"]["test"]
        command = ["sh", "-c", *command] if kind == "CMD-SHELL" else command
        return not subprocess.run(
            command, env=os.environ | get_environment(name), capture_output=True
        ).returncode

    def send_request(port, path, password=PASSWORD, name="operator", **request):
        ssl_context = ssl.create_default_context(cafile=tmp_path / "caddy/pki/authorities/local/root.crt")
        login = {"Authorization": f"Basic {base64.b64encode(f'{name}:{password}'.encode()).decode()}"}
        headers = (login if password else {}) | request.pop("headers", {})
        try:
            with urlopen(
                Request(f"https://localhost:{port}{path}", headers=headers, **request), context=ssl_context
            ) as r:
                return r.status, r.read().decode()
        except HTTPError as failure:
            return failure.code, failure.read().decode()

    deployment.write_scan("dropped", get_breast_slide(5, seed=5))
    with ExitStack() as processes:
        for name in ["redis", *APP_SERVICES, "proxy"]:
            processes.enter_context(
                start_process(*services[name]["command"], environment=get_environment(name))
            )
        (score,) = wait_until(lambda: deployment.query_rows("SELECT * FROM current_scores"), 400)
        for name in ["redis", *APP_SERVICES]:
            wait_until(lambda name=name: is_healthy(name))

        for port in (viewer, dagster):
            assert [send_request(port, "/", password)[0] for password in (None, "wrong")] == [401, 401]
        status, page = send_request(viewer, f"/slides/{score['slide_id']}")
        assert status == 200
        assert f"https://localhost:{dagster}" in page

        query = {"query": "{runsOrError {... on Runs {results {jobName tags {key}}}}}"}
        headers = {"Content-Type": "application/json", "Origin": f"https://localhost:{dagster}"}
        status, runs = send_request(dagster, "/graphql", headers=headers, data=json.dumps(query).encode())
        assert status == 200
        assert "dagster-celery/task_id" in runs

        headers["X-Forwarded-User"] = "operator"
        for name in ("signer", "reader"):
            for path, data in (("/", None), ("/graphql", json.dumps(query).encode())):
                assert send_request(dagster, path, name=name, headers=headers, data=data)[0] == 403
        with pytest.raises(HTTPError, match="403"):
            urlopen(Request(f"http://127.0.0.1:{dagster_port}/", headers={"X-Forwarded-User": "operator"}))
