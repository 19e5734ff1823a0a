"""An HTTP request to a port of one pod, through the API server. Nothing ever dials a pod's own address."""

import http.client

import websocket
from kubernetes.client import ApiException
from kubernetes.stream import ws_client

from gpucert.kube.client import Api, ApiError
from gpucert.kube.objects import PODS

SECONDS = 30
MOST_BYTES = 16 * 2**20


class NoAnswer(Exception):
    """The way to the pod was open, and the pod did not answer."""


def get(api: Api, namespace: str, pod: str, port: int, path: str) -> str:
    api.take_turn()
    configuration = api.configuration
    headers = {"authorization": token} if (token := configuration.get_api_key_with_prefix("BearerToken")) else {}
    url = f"{api.server}{PODS.path(namespace, pod)}/portforward"
    websocket.setdefaulttimeout(SECONDS)
    try:
        tunnel = ws_client.portforward_call(
            configuration, "GET", url, query_params=[("ports", str(port))], headers=headers
        )
    except ApiException as error:
        if getattr(error.__context__, "status_code", None) == 403:
            raise ApiError(403, f'User of this run cannot get resource "pods/portforward" in "{namespace}"') from None
        raise ApiError(0, f"cannot forward a port of {namespace}/{pod}: {error.reason}") from None
    connection = http.client.HTTPConnection("localhost", port)
    connection.sock = tunnel.socket(port)
    try:
        connection.sock.settimeout(SECONDS)
        connection.request("GET", path)
        response = connection.getresponse()
        body = response.read(MOST_BYTES).decode(errors="replace")
    except (OSError, http.client.HTTPException) as error:
        raise NoAnswer(f"port {port} of {namespace}/{pod}: {tunnel.error(port) or error}") from None
    finally:
        tunnel.close()
    if response.status != 200:
        raise NoAnswer(f"port {port} of {namespace}/{pod}: HTTP {response.status} {body[:200]}")
    return body
