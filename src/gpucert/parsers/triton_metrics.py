"""A scrape of Triton's metrics port."""

import math
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from gpucert.parsers import Unreadable


@dataclass(frozen=True)
class Counters:
    successes: float
    failures: float
    inferences: float
    """A request counts once for each picture of its batch."""
    compute_us: float
    """Copying in, inferring and copying out, without the time in the queue."""


@dataclass(frozen=True)
class Scrape:
    samples: list[Sample]
    models: dict[str, Counters]
    gpu_uuids: list[str]


def parse(text: str) -> Scrape:
    # Triton's counters lack the suffix _total, which the library would add to whatever is declared a counter.
    bare = "\n".join(line for line in text.splitlines() if not line.lstrip().startswith("#"))
    try:
        samples = [sample for family in text_string_to_metric_families(bare) for sample in family.samples]
    except (ValueError, IndexError):
        raise Unreadable("Triton's metrics are garbled", text) from None

    def total(model: str, *names: str) -> float:
        found = [each for each in samples if each.labels.get("model") == model and each.name in names]
        if {each.name for each in found} != set(names) or not all(math.isfinite(each.value) for each in found):
            raise Unreadable(f"Triton's metrics lack a figure for {' or '.join(names)}", text)
        return sum(each.value for each in found)

    models = {
        model: Counters(
            successes=total(model, "nv_inference_request_success"),
            failures=total(model, "nv_inference_request_failure"),
            inferences=total(model, "nv_inference_count"),
            compute_us=total(model, *(f"nv_inference_compute_{x}_duration_us" for x in ("input", "infer", "output"))),
        )
        for model in sorted({each.labels["model"] for each in samples if "model" in each.labels})
    }
    if not models:
        raise Unreadable("Triton's metrics name no model", text)
    uuids = {each.labels.get("gpu_uuid", "") for each in samples if each.name.startswith("nv_gpu_")}
    return Scrape(samples, models, sorted(uuids))
