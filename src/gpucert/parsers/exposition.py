"""Prometheus's text format, of which a caller wants only some metrics."""

import functools
import re
from collections.abc import Mapping
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from gpucert.parsers import Unreadable


class Sample(NamedTuple):
    name: str
    labels: Mapping[str, str]
    value: float


def parse(body: str, names: str) -> list[Sample]:
    """`names` is a regular expression. A body that does not end its last line may have lost the end of a value."""
    if body and not body.endswith("\n"):
        raise Unreadable("the exporter's metrics are cut", body)
    lines = re.finditer(rf"^(?P<name>{names})(?P<labels>\{{.*\}}| )(?P<rest>.*)", body, re.MULTILINE)
    labels = functools.cache(_labels)  # reading them is slow, and all series of a card have the same
    try:
        return [Sample(each["name"], labels(each["labels"]), float(each["rest"].split()[0])) for each in lines]
    except (ValueError, IndexError) as error:
        raise Unreadable(f"the exporter's metrics are garbled ({error})", body) from None


def _labels(text: str) -> Mapping[str, str]:
    (family,) = text_string_to_metric_families(f"metric{text} 0")
    return family.samples[0].labels
