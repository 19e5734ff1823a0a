"""Comparisons in words."""

from gpucert.common.text import count, natural, some
from gpucert.model.results import Change, Comparison, Place

_REFERENCES = {
    "thresholds": "the threshold of {}",
    "baseline": "the baseline's {}",
    "peers": "its peers' {}",
    "history": "other nodes' {} in earlier runs",
    "past": "its own earlier {}",
    "before": "{} before",
}


def number(value: float) -> str:
    """Four digits, which is more than noise leaves."""
    rounded = float(text := f"{value:.4g}")
    return f"{rounded:,.0f}" if 1e4 <= abs(rounded) < 1e15 else text


def where(place: Place) -> str:
    return f"{place.gpu_uuid} on {place.node}" if place.gpu_uuid else place.node


def what(comparison: Comparison, change: Change) -> str:
    """Such as: tensorrt.fp16.throughput is 248 qps against the baseline's 275.4 (-9.9% ± 1.2%, measured 2 times)."""
    facts = [f"{change.value / change.reference - 1:+.1%}"] if change.reference else []
    if facts and change.uncertainty is not None:
        facts[0] += f" ± {change.uncertainty:.1%}"
    if len(change.places) > 1:
        facts.append(f"the median of all {comparison.gpu_model}")
    facts.append(f"measured {count(change.times_measured, 'time')}")
    reference = _REFERENCES[comparison.against].format(number(change.reference))
    return f"{comparison.metric} is {number(change.value)} {comparison.unit} against {reference} ({', '.join(facts)})"


def sentence(comparison: Comparison, change: Change) -> str:
    nodes = some(sorted({each.node for each in change.places}, key=natural))
    who = f"{count(len(change.places), 'GPU')} on {nodes}" if change.places and change.places[0].gpu_uuid else nodes
    who = where(change.places[0]) if len(change.places) == 1 else who
    return f"{who}: {what(comparison, change)}"
