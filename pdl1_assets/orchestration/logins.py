"""The login that the proxy asserts for a request, and its roles. The viewer and the Dagster UI share this."""

import secrets
from dataclasses import dataclass

from starlette.datastructures import Headers

from pdl1_assets.domain.errors import Pdl1Error
from pdl1_assets.settings import Settings

SECRET_HEADER = "X-Proxy-Secret"
MAX_NAME_LENGTH = 100


class AuthenticationError(Pdl1Error):
    """A request has no login from the proxy."""


@dataclass(frozen=True)
class Login:
    name: str
    may_review: bool
    """False for a reader, who gets only the blind pages."""
    may_sign: bool
    may_operate: bool


def authenticate_request(headers: Headers, config: Settings) -> Login | None:
    """Return None if no proxy is configured. Otherwise, raise unless the proxy sent exactly one name."""
    if config.proxy_secret is None:
        return None
    # Starlette decodes header values as Latin-1.
    if not secrets.compare_digest(
        headers.get(SECRET_HEADER, "").encode("latin-1"), config.proxy_secret.encode()
    ):
        raise AuthenticationError(
            f"This server accepts requests only from its proxy, with PDL1_PROXY_SECRET in {SECRET_HEADER}."
        )
    values = headers.getlist(config.user_header)
    name = values[0].encode("latin-1").decode(errors="surrogateescape").strip() if len(values) == 1 else ""
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise AuthenticationError(
            f"The proxy must send one name in {config.user_header}, "
            f"as up to {MAX_NAME_LENGTH} printable characters of UTF-8."
        )
    is_reviewer, is_signer, is_operator = (
        name in map(str.strip, names.split(";"))
        for names in (config.reviewers, config.signers, config.operators)
    )
    return Login(name, is_reviewer or is_signer or is_operator, is_signer, is_operator)
