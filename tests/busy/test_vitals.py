"""Vitals from real exporters' pages, and what makes a GPU stand out."""

import pytest

from gpucert.inventory.node import parse_node
from gpucert.model.results import NodeResult, Observation
from gpucert.parsers import Unreadable, exposition
from gpucert.triage import outliers
from gpucert.vendors.nvidia.dcgm import Dcgm
from support import captures

NODE = parse_node({"metadata": {"name": "a"}})


def vitals(page):
    return Dcgm().vitals(NODE, exposition.parse(page, Dcgm.names), {})


@pytest.mark.parametrize(
    ("name", "cards"),
    [("a100-mig-4-instances", 1), ("grid-a100-vgpu", 1), ("l40s-595", 1), ("t4-x2-pod-labels", 2)],
)
def test_real_pages_show_healthy_cards(name, cards):
    found = vitals(captures.text(f"dcgm-metrics/{name}.prom").rstrip("\n") + "\n")
    assert len(found) == cards
    assert not any(each.errors or each.slowdowns or each.remap_failed or each.uncorrected_ecc for each in found)
    assert all(each.model for each in found)


@pytest.mark.parametrize("value", ["2147483634", "9223372036854775794", "NaN", "+Inf"])
def test_blank_is_no_value(value):
    fields = ("XID_ERRORS", "ECC_DBE_VOL_TOTAL", "CLOCKS_EVENT_REASONS", "GPU_TEMP", "ROW_REMAP_FAILURE")
    (card,) = vitals("".join(f'DCGM_FI_DEV_{each}{{UUID="GPU-1"}} {value}\n' for each in fields))
    assert (card.errors, card.uncorrected_ecc, card.slowdowns, card.temperature_c, card.remap_failed) == (None,) * 5


def test_page_that_is_cut_is_refused():
    with pytest.raises(Unreadable):
        vitals('DCGM_FI_DEV_XID_ERRORS{UUID="GPU-1"} 7')


def standing_out(*nodes):
    usual = {"model": "H100", "utilisation": 100, "clock_mhz": 1800, "temperature_c": 60, "power_w": 600}
    results = [
        NodeResult(
            name=f"n{n}",
            gpus_found=len(own),
            gpus=[],
            holders=[],
            observed=[Observation(uuid=f"{n}.{g}", **usual | each) for g, each in enumerate(own)],
        )
        for n, own in enumerate(nodes)
    ]
    return [each.uuid for each in outliers.find(results)]


def test_only_equally_loaded_peers_count():
    assert standing_out([{}, {}, {"clock_mhz": 1400}]) == ["0.2"]
    assert standing_out([{}, {}, {"temperature_c": 82}]) == ["0.2"]
    assert standing_out([{}, {}, {"clock_mhz": 300, "utilisation": 0}]) == []
    assert standing_out([{}, {}, {"clock_mhz": 1400, "power_w": 700}]) == []
    assert standing_out([{}, {}, {"clock_mhz": 1400, "model": "L4"}]) == []


def test_node_that_is_slow_all_over_stands_out_in_its_job():
    fast, slow = {"job": "ml/train"}, {"job": "ml/train", "clock_mhz": 1200}
    assert standing_out([fast] * 2, [fast] * 2, [slow] * 2) == ["2.0", "2.1"]
