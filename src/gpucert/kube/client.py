"""Requests to the API server: dictionaries in, dictionaries out, transient errors retried.

This uses the raw route of the Kubernetes client. Its typed models would refuse the invalid pods that the accounting
checks must send, and would drop fields that they do not know.
"""

import copy
import json
import time
from collections.abc import Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import Any

import tenacity
import urllib3
from kubernetes.client import ApiClient, ApiException

from gpucert import __version__
from gpucert.kube.access import Access
from gpucert.kube.objects import Obj, dig, name_of
from gpucert.kube.throttle import Throttle

PAGE = 500
CONNECTIONS = 512
"""Kept open at most. With fewer than there are threads, each further request would pay for a TLS handshake."""
WATCH_SECONDS = 120

Query = Mapping[str, str | int | None]


class ApiError(Exception):
    """A request failed. `status` is the HTTP status, or 0 where no answer came."""

    def __init__(self, status: int, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after

    @property
    def transient(self) -> bool:
        if self.status == 409:  # pods created together race to update a quota
            return "resourcequotas" in str(self) and "already exists" not in str(self)
        return self.status in (0, 408, 429, 500, 502, 503, 504)

    @property
    def denied(self) -> bool:
        """RBAC said no. The message names the verb and the resource."""
        return self.status == 403 and " cannot " in str(self) and "User " in str(self)


class Api:
    """One cluster. Safe to share between threads."""

    def __init__(self, access: Access, patience: float = 60) -> None:
        configuration = access.configuration()
        configuration.retries = False  # urllib3's own would hide behind ours
        configuration.connection_pool_maxsize = CONNECTIONS
        if not configuration.verify_ssl:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        self._client = ApiClient(configuration)
        self._client.user_agent = f"gpucert/{__version__}"
        self._clock = {"offset": 0.0}
        self.configuration = configuration
        self.server: str = configuration.host
        self.patience = patience
        self._throttle: Throttle | None = None
        self._urgent = False

    def with_patience(self, seconds: float) -> "Api":
        """The same connection, giving up on transient errors after another length of time."""
        other = copy.copy(self)
        other.patience = seconds
        return other

    def limited(self, throttle: Throttle) -> "Api":
        """The same connection under a rate limit. Watches and deletions count, and never wait."""
        other = copy.copy(self)
        other._throttle = throttle
        return other

    def urgently(self) -> "Api":
        """The same connection, for requests that count against the rate limit and never wait for it."""
        other = copy.copy(self)
        other._urgent = True
        return other

    def take_turn(self) -> None:
        """Call before each request."""
        if self._throttle:
            (self._throttle.go_ahead if self._urgent else self._throttle.wait_for_turn)()

    def now(self) -> float:
        """The server's time, to the second, so that runs on machines whose clocks differ agree."""
        return time.time() + self._clock["offset"]

    def get(self, path: str, **query: str | int | None) -> Obj:
        return self._json("GET", path, query)

    def find(self, path: str) -> Obj | None:
        try:
            return self.get(path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def text(self, path: str, **query: str | int | None) -> str:
        return self._request("GET", path, query).decode(errors="replace")

    def pages(self, path: str, **query: str | int | None) -> Iterator[Obj]:
        while True:
            page = self.get(path, **query, limit=PAGE)
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            query |= {"continue": token, "resourceVersion": None, "resourceVersionMatch": None}  # the token has its own

    def items(self, path: str, **query: str | int | None) -> Iterator[Obj]:
        for page in self.pages(path, **query):
            yield from page["items"] or []

    def create(self, path: str, body: Obj, *, dry_run: bool = False) -> Obj:
        """Create an object. Where a reply is lost, the retry finds the object by its name and makes no second one."""
        retrying = self._retrying()
        try:
            return dict(json.loads(retrying(self._send, "POST", path, {"dryRun": "All" if dry_run else None}, body)))
        except ApiError as error:
            if error.status != 409 or retrying.statistics["attempt_number"] == 1:
                raise
            return self.get(f"{path}/{name_of(body)}")

    def patch(self, path: str, body: Obj) -> Obj:
        return self._json("PATCH", path, {}, body)

    def delete(self, path: str, **query: str | int | None) -> None:
        """Delete an object or a labelled collection, with each pod's own grace period. Already gone is fine."""
        try:
            self.urgently()._request("DELETE", path, {"propagationPolicy": "Background", **query})
        except ApiError as error:
            if error.status != 404:
                raise

    def watch(self, path: str, version: str, query: Query) -> Iterator[Obj]:
        """The changes since a version, until the server closes the stream."""
        options: Query = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": WATCH_SECONDS}
        try:
            with self.urgently()._open(
                "GET", path, {**query, **options, "resourceVersion": version}, None, WATCH_SECONDS + 10
            ) as r:
                for line in r:
                    change = json.loads(line)
                    if change["type"] == "ERROR":
                        raise ApiError(change["object"].get("code", 0), change["object"].get("message", ""))
                    yield change
        except (urllib3.exceptions.HTTPError, json.JSONDecodeError) as error:
            raise ApiError(0, f"the watch on {path} broke: {error}") from None

    def _json(self, method: str, path: str, query: Query, body: Obj | None = None) -> Obj:
        data = self._request(method, path, query, body)
        try:
            return dict(json.loads(data))
        except (ValueError, TypeError):
            raise ApiError(406, f"{self.server} does not answer as a Kubernetes API server does") from None

    def _request(self, method: str, path: str, query: Query, body: Obj | None = None) -> bytes:
        return self._retrying()(self._send, method, path, query, body)

    def _retrying(self) -> tenacity.Retrying:
        backoff = tenacity.wait_exponential(0.2, max=4) + tenacity.wait_random(0, 0.2)

        def pause(state: tenacity.RetryCallState) -> float:
            error = state.outcome.exception() if state.outcome else None
            return max(backoff(state), getattr(error, "retry_after", 0))

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: isinstance(error, ApiError) and error.transient),
            wait=pause,
            stop=tenacity.stop_before_delay(self.patience),
            reraise=True,
        )

    def _send(self, method: str, path: str, query: Query, body: Obj | None) -> bytes:
        try:
            return bytes(self._open(method, path, query, body, 30).data)
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, f"the answer from {self.server} broke off: {error}") from None

    def _open(self, method: str, path: str, query: Query, body: Obj | None, read_seconds: float) -> Any:
        self.take_turn()
        content = "application/merge-patch+json" if method == "PATCH" else "application/json"
        request = self._client.param_serialize(
            method,
            path,
            query_params=[(key, value) for key, value in query.items() if value is not None],
            header_params={"Content-Type": content, "Accept": "application/json, */*"},
            body=body,
            auth_settings=["BearerToken"],
        )
        try:
            response = self._client.call_api(*request, _request_timeout=(10, read_seconds)).response
        except (urllib3.exceptions.HTTPError, ApiException) as error:
            reason = error.__cause__ or getattr(error, "reason", None) or error
            raise ApiError(0, f"cannot reach {self.server}: {' '.join(str(reason).split())}") from None
        if date := response.headers.get("Date"):
            self._clock["offset"] = parsedate_to_datetime(date).timestamp() - time.time()
        if response.status >= 300:
            raise _refusal(response)
        return response


def _refusal(response: Any) -> ApiError:
    text = response.data.decode(errors="replace")
    try:
        message = dig(json.loads(text), "message", default=text)
    except ValueError:
        message = f"HTTP {response.status} {text[:200]}"
    after = response.headers.get("Retry-After", "")
    return ApiError(response.status, message, int(after) if after.isdigit() else 0)
