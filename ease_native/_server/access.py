"""Who may ask. Answers reveal histories, so only this machine may, or those with the token."""

import ipaddress
import re
from functools import lru_cache
from secrets import compare_digest

from fastapi import HTTPException, Request

TOKEN_VARIABLE = "EASE_NATIVE_TOKEN"
_TOKEN = re.compile(r"[!-~]{16,}")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_settings(host: str, token: str | None) -> None:
    remedy = f"set {TOKEN_VARIABLE} to a secret, such as the output of `openssl rand -hex 32`"
    if token is None and not is_loopback(host):
        raise ValueError(
            f"other machines could read users' histories at the address {host!r}; {remedy}"
        )
    if token is not None and not _TOKEN.fullmatch(token):
        raise ValueError(f"a token needs 16 or more ASCII characters and no spaces; {remedy}")


@lru_cache(maxsize=16)
def _names_this_machine(host_header: str) -> bool:
    return is_loopback(re.sub(r":\d+$", "", host_header).strip("[]"))


def check_request(request: Request, token: str | None) -> None:
    if token is not None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not compare_digest(given.encode(), token.encode()):
            detail = "send the server's token in the header 'Authorization: Bearer TOKEN'"
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
    # A web page can point its own domain at loopback, and a proxy can pass on anyone's requests.
    elif not _names_this_machine(host := request.headers.get("host", "")):
        raise HTTPException(
            403,
            f"without a token, this server answers only as localhost, and not as {host!r}; start "
            f"it with {TOKEN_VARIABLE} set",
        )
