"""An API client and a polling helper for scenarios."""

import json
import ssl
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")
Json = dict[str, Any]


def wait(what: str, probe: Callable[[], T], seconds: float = 120) -> T:
    """Polls until the probe returns something true. HTTP and lookup errors count as 'not yet'."""
    deadline, last = time.monotonic() + seconds, ""
    while time.monotonic() < deadline:
        try:
            if found := probe():
                return found
        except (OSError, LookupError, TypeError) as error:
            last = f" (last error: {error!r})"
        time.sleep(0.25)
    raise TimeoutError(f"gave up waiting until {what}{last}")


class Api:
    """A JSON client for one agent, used to set a scenario up and to confirm its symptom."""

    def __init__(self, url: str, tls: ssl.SSLContext | None = None, timeout: float = 60) -> None:
        self.url, self.timeout = url, timeout
        self.token = ""
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        )

    def call(self, method: str, path: str, body: Any = None) -> Any:
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        try:
            with self._opener.open(request, timeout=self.timeout) as reply:
                return json.loads(reply.read() or "null")
        except urllib.error.HTTPError as error:
            raise OSError(f"{method} {path}: {error.code} {error.read().decode()}") from None

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    def put(self, path: str, body: Any = None) -> Any:
        return self.call("PUT", path, body)
