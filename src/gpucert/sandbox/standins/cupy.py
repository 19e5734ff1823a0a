"""Stands in for the part of CuPy that the probes use. An array is kept as the recipe that would fill it."""

import functools
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy
from numpy.typing import NDArray

from . import gpu

__version__ = "13.6.0" if gpu.image_tag() >= "25.08" else "13.4.1"
__all__ = ["__version__", "arange", "asarray", "count_nonzero", "cuda", "tile"]

_NO_MEMORY = "std::bad_alloc: out_of_memory: cudaErrorMemoryAllocation out of memory"
_CONTEXT_MIB = 500
_NVRTC_ADDS = {
    (12, 0): (50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90),
    (12, 8): (100, 101, 120),
    (12, 9): (103, 121),
}


class CompileException(Exception):
    pass


def _compile() -> None:
    """CuPy compiles its kernels for the card's architecture, or for the newest that it knows if that is older."""
    found = re.search(r"cuda(\d+\.\d+)", gpu.image_tag())
    toolkit, (major, minor) = gpu.numbers(found[1] if found else "12.9"), gpu.compute()
    wanted = min(10 * major + minor, 120 if toolkit >= (12, 8) else 90)
    if not any(wanted in added for release, added in _NVRTC_ADDS.items() if release <= toolkit):
        raise CompileException("nvrtc: error: invalid value for --gpu-architecture (-arch)")
    if wanted // 10 != major:
        raise RuntimeError("CUDA_ERROR_NO_BINARY_FOR_GPU: no kernel image is available for execution on the device")


def _allocate(mib: float) -> None:
    if not gpu.within_quota(mib):
        raise MemoryError(_NO_MEMORY)


class Stream:
    """The device's clock."""

    def __init__(self) -> None:
        if not (found := gpu.visible()):
            raise RuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
        self.gpu, self.seconds = found[0], 0.0
        _compile()
        _allocate(_CONTEXT_MIB)

    def work(self, amount: float, pace: str) -> None:
        if self.gpu.full:
            raise MemoryError(_NO_MEMORY)
        self.gpu.launch()
        self.seconds += amount / self.gpu.rate(pace)


stream = functools.cache(Stream)


class Event:
    def record(self) -> None:
        self.seconds = stream().seconds
        stream().gpu.drift()

    def synchronize(self) -> None:
        time.sleep(0.002)  # a script that keeps a GPU busy must not do the same to the host


class Device:
    @property
    def pci_bus_id(self) -> str:
        return str(stream().gpu.facts["bus"][4:])

    def synchronize(self) -> None:
        pass


cuda = SimpleNamespace(Event=Event, Device=Device, get_elapsed_time=lambda a, b: 1000 * (b.seconds - a.seconds))


@dataclass(frozen=True)
class Range:
    length: int
    dtype: str


@dataclass(frozen=True, eq=False)
class Tiled:
    """A square block, repeated `tiles` times across and down."""

    block: NDArray[numpy.float32]
    tiles: int = 1

    def __matmul__(self, other: "Tiled") -> "Tiled":
        device = stream()
        device.work(2 * (len(self.block) * self.tiles) ** 3 / 1e12, "tflops")
        _mark_burnt(device.gpu.card)
        product = self.block @ other.block * numpy.float32(self.tiles)
        product[0, 0] += device.gpu.wrong
        return Tiled(product, self.tiles)

    def __ne__(self, other: "Tiled") -> "Tiled":  # type: ignore[override]
        return Tiled(self.block != other.block, self.tiles)


@functools.cache
def _mark_burnt(card: str) -> None:
    """For the pod's nvidia-smi."""
    Path(os.environ["HOME"], f"{card}.burnt").touch()


def arange(length: int, dtype: str) -> Range:
    return Range(length, dtype)


def asarray(block: NDArray[numpy.float32]) -> Tiled:
    return Tiled(block)


def tile(array: Tiled, repeats: tuple[int, int]) -> Tiled:
    if repeats[0] != repeats[1]:
        raise NotImplementedError("the sandbox's CuPy has only square matrices")
    _allocate(array.block.nbytes * (array.tiles * repeats[0]) ** 2 / 2**20)
    return Tiled(array.block, array.tiles * repeats[0])


def count_nonzero(array: Tiled) -> int:
    return int(numpy.count_nonzero(array.block)) * array.tiles**2
