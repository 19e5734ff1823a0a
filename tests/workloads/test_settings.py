"""The workloads' keys in gpucert.yaml, and the choice of an image."""

import pytest
import yaml

from gpucert import config
from gpucert.errors import BadUsage
from gpucert.inventory.node import parse_node
from gpucert.outcomes import Untested
from gpucert.workloads import images

SHA = "a" * 64


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"model": {"sha256": SHA}}, "exactly one of"),
        ({"model": {"claim": "a", "host_path": "/b"}}, "exactly one of"),
        ({"model": {"claim": "models"}}, "needs `namespace`"),
        ({"model": {"url": "https://example.com/m.onnx"}}, "needs its 'sha256'"),
        ({"model": {"huggingface": "some/other"}}, "needs its 'sha256'"),
        ({"model": {"url": "file:///etc/m.onnx", "sha256": SHA}}, "model.url"),
        ({"model": {"url": "https://example.com/m.zip", "sha256": SHA}}, "neither an .onnx"),
        ({"model": {"host_path": "/m", "file": "../m.onnx"}}, "within its source"),
        ({"model": {"host_path": "/m", "label": 504}}, "go together"),
        ({"model": {"host_path": "/m", "label": 504, "picture": "absent.jpg"}}, "cannot read the picture"),
        ({"model": {"host_path": "/m", "label": 504, "picture": __file__}}, "cannot read the picture"),
        ({"llm": {"model": "a\nSYSTEM b"}}, "llm.model"),
        ({"llm": {"model": "--insecure"}}, "llm.model"),
        ({"triton": {"batch": 200}}, "triton.batch"),
        ({"hardware": {"diag_level": 5}}, "hardware.diag_level"),
        ({"hardware": {"burn_in": "long"}}, "not a duration"),
    ],
)
def test_bad_settings_are_named(tmp_path, settings, words):
    (tmp_path / "gpucert.yaml").write_text(yaml.safe_dump(settings))
    with pytest.raises(BadUsage, match=words):
        config.load(tmp_path / "gpucert.yaml")


def test_the_known_repository_needs_no_checksum():
    model = config.Config.model_validate({"model": {"huggingface": "timm/densenet121.tv_in1k"}}).model
    assert model.download == "https://huggingface.co/timm/densenet121.tv_in1k/resolve/main/model.safetensors"
    assert model.checksum.startswith("c894c6d9")


def node(compute=""):
    labels = {f"nvidia.com/gpu.compute.{k}": v for k, v in zip(("major", "minor"), compute.split("."), strict=False)}
    return parse_node({"metadata": {"name": "n", "labels": labels}})


@pytest.mark.parametrize(
    ("tool", "cuda", "compute", "model", "key"),
    [
        ("tensorrt", "13.0", "9.0", "NVIDIA H100", "tensorrt"),
        ("tensorrt", "12.8", "8.0", "NVIDIA A100", "tensorrt_cuda12"),
        ("tensorrt", "13.0", "7.0", "GV100", "tensorrt_volta"),
        ("triton", "12.2", "", "Tesla V100-SXM2-16GB", "triton_volta"),
        ("triton", "13.1", "", "NVIDIA L4", "triton"),
        ("rapids", "12.4", "7.5", "Tesla T4", "rapids_cuda12_0"),
        ("nccl", "12.10", "8.0", "NVIDIA A100", "nccl"),
    ],
)
def test_the_newest_image_that_suits_is_chosen(tool, cuda, compute, model, key):
    assert images.choose(tool, config.Config(), node(compute), cuda, [model]).key == key


@pytest.mark.parametrize(("cuda", "model"), [("11.8", "NVIDIA A100"), ("12.8", "Tesla P100-PCIE-16GB")])
def test_where_none_suits_the_key_is_named_and_then_obeyed(cuda, model):
    with pytest.raises(Untested, match=r"set images\.triton"):
        images.choose("triton", config.Config(), node(), cuda, [model])
    own = config.Config.model_validate({"images": {"triton": "example.com/triton:1"}})
    assert images.choose("triton", own, node(), cuda, [model]) == ("triton", True)


def test_every_image_can_be_chosen():
    keys = {each.key for choices in images.CHOICES.values() for each in choices}
    assert keys == set(config.workloads.WorkloadImages.model_fields)
