"""Asking the config's Prometheus."""

import json
from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

import urllib3

from gpucert.common.text import excerpt
from gpucert.config.platform import Prometheus
from gpucert.model.outcomes import CouldNotAsk
from gpucert.parsers.exposition import Sample
from gpucert.vendors.telemetry import Past, Telemetry

_PLACES = ("Hostname", "hostname", "node", "kubernetes_node", "node_name", "pod")
"""The labels that may have the name of a series' node, or that of its exporter's pod."""
_NOW = "now"


def ask(settings: Prometheus, query: str) -> list[Sample]:
    url, token_file = settings.url or "", settings.token_file
    try:
        headers = {"Authorization": f"Bearer {token_file.read_text().strip()}"} if token_file else {}
        with urllib3.PoolManager(ca_certs=settings.ca_file, timeout=30, retries=2) as pool:
            response = pool.request("GET", f"{url.rstrip('/')}/api/v1/query", fields={"query": query}, headers=headers)
    except (OSError, urllib3.exceptions.HTTPError) as error:
        raise CouldNotAsk(f"cannot ask Prometheus at {url}: {error}") from None
    except ValueError:  # its text would quote the token
        raise CouldNotAsk(f"{token_file} must hold a token on one line") from None
    try:
        found = json.loads(response.data)["data"]["result"]
        return [Sample(each["metric"].pop("__name__", ""), each["metric"], float(each["value"][1])) for each in found]
    except (ValueError, LookupError, TypeError, AttributeError):
        said = excerpt(response.data.decode(errors="replace"))
        raise CouldNotAsk(f"{url} answered with HTTP {response.status}: {said}") from None


def matchers(settings: Prometheus) -> str:
    return ",".join(f"{name}={json.dumps(value)}" for name, value in settings.labels.items())


class Snapshot:
    """A vendor's series for the whole cluster, in as many queries as one node's would take."""

    def __init__(self, settings: Prometheus, telemetry: Telemetry) -> None:
        queries = telemetry.look_back(matchers(settings), round(settings.lookback))
        queries[_NOW] = f'{{__name__=~"{telemetry.names}",{matchers(settings)}}}'
        with ThreadPoolExecutor(len(queries)) as pool:
            answers = list(pool.map(lambda query: ask(settings, query), queries.values()))
        self._by_place: dict[str, list[tuple[str, Sample]]] = defaultdict(list)
        for key, samples in zip(queries, answers, strict=True):
            for each in samples:
                for place in {each.labels[label] for label in _PLACES if label in each.labels}:
                    self._by_place[place].append((key, each))

    def of(self, names: Collection[str]) -> tuple[list[Sample], Past]:
        """What a node has now, and its past. `names` are its own and its exporter's."""
        own = {id(each): (key, each) for name in names for key, each in self._by_place.get(name, ())}
        by_key = defaultdict(list)
        for key, each in own.values():
            by_key[key].append(each)
        return by_key.pop(_NOW, []), by_key
