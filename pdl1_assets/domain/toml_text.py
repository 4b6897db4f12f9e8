"""Parse the content of a user's TOML file."""

import tomllib
from typing import Any

from pdl1_assets.domain.errors import UsageError

MAX_DEPTH = 20


def parse_toml(content: bytes, description: str) -> dict[str, Any]:
    """`description` names the file and starts each error message."""
    depth_error = UsageError(
        f"{description} nests tables or arrays more than {MAX_DEPTH} levels deep. Remove the nested value."
    )
    try:
        document = tomllib.loads(content.decode("utf-8-sig"))
    except RecursionError:
        raise depth_error from None
    except ValueError as error:
        raise UsageError(f"{description} is not valid TOML in UTF-8: {error}.") from None
    # Dotted keys nest without recursion in the parser, but would overflow the stack in later code.
    values: list[Any] = [document]
    for _ in range(MAX_DEPTH + 1):
        containers = [value for value in values if isinstance(value, dict | list)]
        values = [item for c in containers for item in (c.values() if isinstance(c, dict) else c)]
    if values:
        raise depth_error
    return document
