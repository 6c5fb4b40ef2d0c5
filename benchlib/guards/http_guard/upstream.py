"""The one address that a guard forwards to, and the way there."""

import os
import re
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from .refusals import FINAL, Refusal

REGION = "{region}"  # in Bedrock's address; each request's signature names it


class Upstream:
    def __init__(self, url: str) -> None:
        """Raises ValueError, which does not repeat the address, since that may hold a key."""
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or re.search(r"\s", url):
            raise ValueError("the upstream must be an http:// or https:// address")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("the upstream must have no user, password or query; the client sends those")
        self._scheme, self._host, self._path = parts.scheme, parts.netloc, parts.path.rstrip("/")
        self._proxies: dict[str, str | None] = {}

    def locate(self, target: str, region: str) -> tuple[str, str | None]:
        """The URL for a request's path and query, and the proxy for it. The client may repeat our own path."""
        host = self._host
        if REGION in host:
            region = region or os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or ""
            if not re.fullmatch(r"[a-z]{2}(-[a-z]+){1,2}-\d", region):
                raise Refusal(FINAL, "no_region", "it cannot tell which AWS region is meant. Set AWS_REGION.")
            host = host.replace(REGION, region)
        if host not in self._proxies:
            self._proxies[host] = self._proxy_for(host)
        prefix = "" if target.startswith(f"{self._path}/") else self._path
        return f"{self._scheme}://{host}{prefix}{target}", self._proxies[host]

    def _proxy_for(self, host: str) -> str | None:
        # aiohttp's trust_env would look on every request, skip ALL_PROXY, and add passwords from .netrc.
        proxies = getproxies()
        proxy = proxies.get(self._scheme) or proxies.get("all")
        if not proxy or proxy_bypass(host):
            return None
        proxy = proxy if "://" in proxy else f"http://{proxy}"
        if not proxy.startswith(("http://", "https://")):
            raise Refusal(FINAL, "no_proxy", "the proxy variables name a kind of proxy other than HTTP.")
        return proxy
