"""AWS signatures cover the Host header, so a request that was signed for the guard must be signed again."""

import hmac
import re
from collections.abc import Callable, Mapping
from functools import cache
from hashlib import sha256
from typing import Any, NamedTuple

from .refusals import FINAL, Refusal


class Signed(NamedTuple):
    """A request as the client sent it."""

    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes


# Takes that, and the URL and body to send on. Returns the headers to replace, or raises Refusal. Runs in a thread.
Signer = Callable[[Signed, str, bytes], Mapping[str, str]]

SCHEME = "AWS4-"
_AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=[^/]+/\d+/(?P<region>[a-z0-9-]+)/(?P<service>[a-z-]+)/aws4_request, ?"
    r"SignedHeaders=(?P<names>[^,]+), ?Signature=(?P<signature>[0-9a-f]+)"
)


def region_of(authorization: str) -> str:
    match = _AUTHORIZATION.fullmatch(authorization)
    return match["region"] if match else ""


def sign_again(sent: Signed, url: str, body: bytes) -> dict[str, str]:
    """Signs only what the same credentials signed, so that the guard lends nobody its identity."""
    try:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError:
        raise _refusal("botocore is not installed. Install it beside the guard") from None
    if not (theirs := _AUTHORIZATION.fullmatch(sent.headers["Authorization"])):
        raise _refusal("its signature is not Signature Version 4. Sign with that")
    try:
        found = _session().get_credentials()
        credentials = found and found.get_frozen_credentials()
    except (BotoCoreError, ClientError) as error:
        raise _refusal(f"the guard's credentials did not load ({type(error).__name__}). Renew them") from None
    if not credentials:
        raise _refusal("the guard has no AWS credentials. Give it those of the program")

    signer = SigV4Auth(credentials, theirs["service"], theirs["region"])
    signed = {name: sent.headers.get(name, "") for name in theirs["names"].split(";")}
    request = AWSRequest(sent.method, sent.url, signed, sent.body)
    request.context["timestamp"] = sent.headers.get("X-Amz-Date", "")
    signer.headers_to_sign = lambda request: request.headers  # SDKs differ in which they leave out
    expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    if not hmac.compare_digest(expected, theirs["signature"]):
        raise _refusal(
            "the program signed it with other credentials than the guard has. Give both the same, as "
            "`aws configure export-credentials --format env` does"
        )
    kept = {name: value for name, value in signed.items() if name.startswith(("x-amz", "content-type"))}
    if "x-amz-content-sha256" in kept:  # the guard may have asked for usage
        kept["x-amz-content-sha256"] = sha256(body).hexdigest()
    request = AWSRequest(sent.method, url, kept, body)
    SigV4Auth(credentials, theirs["service"], theirs["region"]).add_auth(request)
    return dict(request.headers.items())


@cache
def _session() -> Any:
    from botocore.session import Session

    return Session()


def _refusal(reason: str) -> Refusal:
    return Refusal(
        FINAL,
        "cannot_sign",
        f"this request must be signed again for AWS, but {reason}, or use a Bedrock API key in "
        "AWS_BEARER_TOKEN_BEDROCK.",
    )
