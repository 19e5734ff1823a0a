"""DenseNet-121 for a pod, and the right answer to expect of it."""

import base64
import functools
import gzip
import json
import math
from dataclasses import dataclass

from gpucert import scrub
from gpucert.common import picture
from gpucert.config.workloads import Model
from gpucert.kube import templates
from gpucert.kube.objects import CONFIG_MAPS, Obj, name_of
from gpucert.parsers import Unreadable
from gpucert.probes import manifest
from gpucert.probes.context import ProbeContext
from gpucert.workloads import findings
from gpucert.workloads.card import Card

FILES = templates.ROOT / "densenet"

TOLERANCE = {"fp32": 0.001, "tf32": 0.01, "fp16": 0.03}
"""Of the reference's largest logit."""
COFFEE = (967, 968, 504)
"""Espresso, cup and coffee mug: the classes that the built-in photograph shows."""


@dataclass(frozen=True)
class Answer:
    """A batch's logits, of which every row should be the same."""

    lowest: list[float]
    highest: list[float]
    arithmetic: str
    """A key of `TOLERANCE`."""
    labels: tuple[int, ...] | None
    """The right classes for published weights. Seeded ones have a reference instead."""

    def __post_init__(self) -> None:
        if not len(self.lowest) == len(self.highest) == 1000:
            raise Unreadable("the output does not hold 1000 logits", str(self.lowest))

    @property
    def mistake(self) -> str | None:
        import numpy  # slow to import, and most runs judge no logits

        bounds = numpy.array([self.lowest, self.highest])
        if not numpy.isfinite(bounds).all():
            return "some logits are not finite"
        label = int(bounds[1].argmax())
        if self.labels and label not in self.labels:
            return f"the picture got the class {label}, not {' or '.join(map(str, self.labels))}"
        due = bounds[1] if self.labels else numpy.array(reference())
        off = float(abs(bounds - due).max() / abs(due).max()) if due.any() else math.inf
        if off <= TOLERANCE[self.arithmetic]:
            return None
        what = "another's for the same picture" if self.labels else "the CPU's"
        return f"a logit differs from {what} by {off:.1%} of the largest; {TOLERANCE[self.arithmetic]:.1%} is allowed"


@functools.cache
def reference() -> list[float]:
    return list(json.loads((FILES / "reference.json").read_text(encoding="utf-8")))


def labels(model: Model | None, precision: str) -> tuple[int, ...] | None:
    """An ONNX file has no FP16 form, so that precision then runs on seeded weights."""
    if model is None or (model.is_onnx and precision == "fp16"):
        return None
    return COFFEE if model.label is None else (model.label,)


def batch(model: Model | None, wanted: int) -> int:
    """The model zoo's graph takes one picture at a time."""
    return 1 if model and model.is_onnx else wanted


def weights(card: Card, precision: str) -> str:
    """What the pod got, as a setting of its measurements. Raises if it got no model."""
    _, found, checksum = card.setup(f"model {precision}", findings.NO_MODEL).partition("sha256 ")
    return checksum[:12] if found else "seeded"


def supply(context: ProbeContext, model: Model | None) -> tuple[str | Obj, ...]:
    """Create the ConfigMap, and return the layers that give a pod the model."""
    files = {f"{each}.onnx.gz": _graph(each) for each in ("fp32", "fp16")}
    if model:
        files["picture"] = picture.decode(model.picture) if model.picture else _coffee()
    body = {
        "metadata": context.plan.workspace.metadata(context.name()),
        "immutable": True,
        "binaryData": {name: base64.b64encode(content).decode() for name, content in files.items()},
    }
    volume = {"name": "densenet", "configMap": {"name": name_of(context.create(CONFIG_MAPS, body))}}
    return ("densenet", {"spec": {"volumes": [volume]}}, *(_source(model) if model else ()))


def _source(model: Model) -> list[Obj]:
    variables = {"MODEL_FORMAT": model.path.suffix[1:], "MODEL_SHA256": model.checksum or ""}
    if model.download:
        return [
            manifest.environment(variables),
            scrub.foreign(manifest.environment({"MODEL_SECRET_URL": model.download})),
        ]
    claim = {"persistentVolumeClaim": {"claimName": model.claim, "readOnly": True}}
    source = claim if model.claim else {"hostPath": {"path": model.host_path, "type": "Directory"}}
    return [
        manifest.environment({**variables, "MODEL_FILE": f"/model/{model.path}"}),
        manifest.container_patch(volumeMounts=[{"name": "model", "mountPath": "/model", "readOnly": True}]),
        {"spec": {"volumes": [{"name": "model", **source}]}},
    ]


@functools.cache
def _graph(precision: str) -> bytes:
    return gzip.compress((FILES / f"{precision}.onnx").read_bytes(), mtime=0)


def _coffee() -> bytes:
    import numpy

    with (FILES / "coffee.npz").open("rb") as file:
        return bytes(numpy.load(file)["planes"])
