import subprocess

import pytest

from pdl1_assets.domain.errors import Pdl1Error
from pdl1_assets.orchestration.cluster.launcher import create_celery_launcher, translate_redis_errors
from pdl1_assets_tests.processes import (
    find_free_port,
    is_listening,
    require_program,
    start_process,
    wait_until,
)


@pytest.fixture(scope="module")
def tls_server(tmp_path_factory):
    """Yield the port and the self-signed certificate of a Redis server, valid for 127.0.0.1 only."""
    directory, port = tmp_path_factory.mktemp("tls"), find_free_port()
    certificate, key = directory / "certificate.pem", directory / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [require_program("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    options = [
        "--bind",
        "127.0.0.1",
        "--port",
        0,
        "--tls-port",
        port,
        "--tls-auth-clients",
        "no",
        "--save",
        "",
    ]
    files = ["--tls-cert-file", certificate, "--tls-key-file", key]
    with start_process(require_program("redis-server"), *options, *files, stdout=subprocess.DEVNULL):
        wait_until(lambda: is_listening(port), 20)
        yield port, certificate


def test_rediss_verifies_the_certificate_and_the_host_name(tls_server, monkeypatch):
    def connect(url):
        monkeypatch.setenv("PDL1_REDIS_URL", url)
        with translate_redis_errors(), create_celery_launcher().celery.connection_for_write() as connection:
            return connection.ensure_connection(max_retries=0).default_channel.client.ping()

    port, certificate = tls_server
    assert connect(f"rediss://127.0.0.1:{port}/0?ssl_ca_certs={certificate}")
    with pytest.raises(Pdl1Error, match="CERTIFICATE_VERIFY_FAILED"):
        connect(f"rediss://127.0.0.1:{port}")
    with pytest.raises(Pdl1Error, match="Hostname mismatch"):
        connect(f"rediss://localhost:{port}?ssl_ca_certs={certificate}")
