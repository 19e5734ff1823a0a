"""A card's vitals, from dcgm-exporter's series."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from gpucert.inventory.node import GpuNode
from gpucert.inventory.operands import Operand
from gpucert.model.vitals import ErrorEvent, Vitals
from gpucert.parsers import dcgm_metrics
from gpucert.parsers.exposition import Sample
from gpucert.vendors.nvidia import stack, xids
from gpucert.vendors.nvidia.names import NAME
from gpucert.vendors.telemetry import Past, Telemetry, pods_of

_FIELDS = {
    "xid": ("XID_ERRORS", "XID_ERROR"),
    "ecc": ("ECC_DBE_VOL_TOTAL",),
    "remap_failed": ("ROW_REMAP_FAILURE", "ROW_REMAP_FAILED"),
    "remap_pending": ("ROW_REMAP_PENDING",),
    "remaps": ("UNCORRECTABLE_REMAPPED_ROWS", "ROW_REMAP_UNCORRECTABLE_TOTAL"),
    "reasons": ("CLOCKS_EVENT_REASONS", "CLOCK_THROTTLE_REASONS"),
    "temperature": ("GPU_TEMP", "GPU_TEMP_CELSIUS"),
    "clock": ("SM_CLOCK",),
    "power": ("POWER_USAGE", "BOARD_POWER_WATTS"),
    "utilisation": ("GPU_UTIL",),
    "utilisation_ratio": ("GPU_UTIL_RATIO",),
    "replays": ("PCIE_REPLAY_COUNTER", "PCIE_REPLAY_TOTAL"),
    "memory": ("FB_USED",),
}
"""An exporter's list of counters may name a field as DCGM did before 4.6, or as it does since."""
_SIGNAL_OF = {f"DCGM_FI_DEV_{name}": signal for signal, names in _FIELDS.items() for name in names} | {
    "DCGM_FI_PROF_GR_ENGINE_ACTIVE": "utilisation_ratio",
    "DCGM_EXP_XID_ERRORS_COUNT": "counted_xids",
    "DCGM_EXP_CLOCK_EVENTS_COUNT": "counted_reasons",
}
_SLOWDOWNS = {0x08: "hw_slowdown", 0x20: "sw_thermal", 0x40: "hw_thermal", 0x80: "hw_power_brake"}
_BLANK = 0x7FFFFFF0
"""From here up, a value is one of DCGM's markers for having none."""
_STEP = "15s"


def setting(exporter: Operand, variable: str, flags: str, default: str) -> str:
    flagged = re.search(rf"(?:^| )(?:{flags})[= ](\S+)", exporter.settings["arguments"])
    return flagged[1] if flagged else exporter.settings.get(f"DCGM_EXPORTER_{variable}") or default


class Dcgm(Telemetry):
    role = "exporter"
    names = "|".join(_SIGNAL_OF)
    no_metrics = stack.NO_METRICS

    def port(self, exporter: Operand) -> int:
        return int(setting(exporter, "LISTEN", "-a|--address", ":9400").rpartition(":")[2])

    def interval(self, exporter: Operand) -> float:
        milliseconds = setting(exporter, "INTERVAL", "-c|--collect-interval", "")
        return int(milliseconds) / 1000 if milliseconds.isdigit() else 30

    def attributes(self, exporter: Operand) -> bool:
        flags = exporter.settings["arguments"].split()
        return setting(exporter, "KUBERNETES", "--kubernetes", "") == "true" or "-k" in flags

    def series(self, node: GpuNode, page: str, serials: Mapping[str, str]) -> dict[str, list[dcgm_metrics.Series]]:
        by_uuid = defaultdict(list)
        for each in dcgm_metrics.parse_scrape(page):
            by_uuid[each.uuid].append(each)
        return {uuid: series for uuid, series in by_uuid.items() if uuid}

    def look_back(self, matchers: str, seconds: int) -> dict[str, str]:
        def of(signal: str, query: str) -> str:
            return " or ".join(query.replace("@", f"DCGM_FI_DEV_{name}{{{matchers}}}") for name in _FIELDS[signal])

        # A gauge holds only its latest value. This turns each value that it has had into a series of its own.
        each_value = f'max_over_time(count_values without () ("value", @ > 0)[{seconds}s:{_STEP}])'
        return {
            "xid": of("xid", each_value),
            "reasons": of("reasons", each_value),
            "temperature": of("temperature", f"max_over_time((@ < {_BLANK})[{seconds}s:{_STEP}])"),
            "remaps": of("remaps", f"(max_over_time(@[{seconds}s]) - min_over_time(@[{seconds}s]))"),
            "replays": of("replays", f"60 * max_over_time(rate(@[5m])[{seconds}s:1m])"),
        }

    def vitals(self, node: GpuNode, now: Sequence[Sample], past: Past) -> list[Vitals]:
        cards: dict[str, _Card] = defaultdict(_Card)
        for each in now:
            cards[_uuid(each)].now[_SIGNAL_OF[each.name]].append(each)
        for signal, samples in past.items():
            for each in samples:
                cards[_uuid(each)].past[signal].append(each)
        return [card.vitals(uuid) for uuid, card in sorted(cards.items()) if uuid]


def _uuid(sample: Sample) -> str:
    return sample.labels.get("UUID") or sample.labels.get("uuid", "")


def _values(samples: Iterable[Sample]) -> list[float]:
    return [each.value for each in samples if math.isfinite(each.value) and each.value < _BLANK]


def _had(samples: Iterable[Sample], label: str) -> list[int]:
    texts = (each.labels.get(label, "") for each in samples if each.value)
    return [int(each) for each in texts if each.isdigit() and int(each) < _BLANK]


def _slowdowns(masks: Sequence[float]) -> list[str]:
    return [name for bit, name in _SLOWDOWNS.items() if any(int(each) & bit for each in masks)]


class _Card:
    """The samples of one card and of its MIG instances, by signal."""

    def __init__(self) -> None:
        self.now: dict[str, list[Sample]] = defaultdict(list)
        self.past: dict[str, list[Sample]] = defaultdict(list)

    def vitals(self, uuid: str) -> Vitals:
        now = [each for own in self.now.values() for each in own]
        every = now or [each for own in self.past.values() for each in own]
        most = {signal: max(values) for signal, own in self.now.items() if (values := _values(own))}
        past = {signal: max(values) for signal, own in self.past.items() if (values := _values(own))}
        events = {each.labels.get("clock_event") for each in self.now["counted_reasons"] if each.value}
        counted = [each for each in _SLOWDOWNS.values() if each in events]
        ratio = most.get("utilisation_ratio")
        return Vitals(
            uuid=uuid,
            vendor=NAME,
            model=every[0].labels.get("modelName", ""),
            pods=pods_of(now),
            errors=self._errors(),
            uncorrected_ecc=int(most["ecc"]) if "ecc" in most else None,
            remap_failed=bool(most["remap_failed"]) if "remap_failed" in most else None,
            remap_pending=bool(most["remap_pending"]) if "remap_pending" in most else None,
            slowdowns=tuple(_slowdowns([most["reasons"]])) if "reasons" in most else None,
            temperature_c=most.get("temperature"),
            clock_mhz=most.get("clock"),
            power_w=most.get("power"),
            utilisation=most.get("utilisation", ratio and 100 * ratio),
            replays=int(most["replays"]) if "replays" in most else None,
            new_remaps=int(past["remaps"]) if "remaps" in past else None,
            earlier_slowdowns=tuple(dict.fromkeys(_slowdowns(_had(self.past["reasons"], "value")) + counted)),
            hottest_c=past.get("temperature"),
            replays_a_minute=past.get("replays"),
            vanished=not now,
        )

    def _errors(self) -> tuple[ErrorEvent, ...] | None:
        last, counted, earlier = _values(self.now["xid"]), self.now["counted_xids"], self.past["xid"]
        if not (last or counted or earlier):
            return None
        found = {*map(int, last), *_had(counted, "xid"), *_had(earlier, "value")} - {0}
        return tuple(
            ErrorEvent(
                f"XID {xid}" + (", which an application causes" if xid in xids.APPLICATION_XIDS else ""),
                xids.FATAL_XID if xid in xids.FATAL_XIDS else None,
                ("metrics.xid", *filter(None, [xids.SAME_FAULT.get(xid)])),
            )
            for xid in sorted(found, key=lambda xid: (xid not in xids.FATAL_XIDS, xid))
        )
