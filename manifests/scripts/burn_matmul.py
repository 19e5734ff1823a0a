"""burn_matmul.py SECONDS SAMPLES [MEASURED STOP]: multiply large matrices, and check every element of every product.

With two arguments it works in plain FP32. With four it works on the tensor cores, which needs CUPY_TF32=1, and keeps
its products in most of the card's memory. When the time is up it then creates the file MEASURED, and keeps the GPU
loaded until STOP exists, so that nvidia-smi can look at a hot card.
"""

import contextlib
import itertools
import json
import sys
import time
from pathlib import Path

import cupy
import numpy
from numpy.typing import NDArray

BLOCK, TILES = 64, 128
SIDE = BLOCK * TILES
LINGER_SECONDS = 30
MEMORY_SHARE = 0.9
MOST_HOST_BYTES = 4 * 2**30
"""The memory of an integrated GPU is the node's own."""


def factors(precision: str) -> NDArray[numpy.float32]:
    """Two blocks of whole numbers, whose sums are exact in any order of adding: below 2**24, or for FP16 2**11."""
    random, shape = numpy.random.RandomState(0), (2, BLOCK, BLOCK)
    numbers = random.choice([-1, 0, 0, 0, 1], shape) if precision == "fp16" else random.randint(-32, 33, shape)
    return numbers.astype("float32")


class Burner:
    rounds = 5

    def __init__(self, precision: str = "fp32") -> None:
        left, right = factors(precision)
        self._left, self._right, self._expected = (
            cupy.tile(cupy.asarray(each.astype("float16" if precision == "fp16" else "float32")), (TILES, TILES))
            for each in (left, right, left @ right * TILES)
        )
        self.precision, self.wrong = precision, 0

    def step(self) -> int:
        """One product. The count of wrong elements stays on the device until it is asked for."""
        count: int = cupy.count_nonzero(self._left @ self._right != self._expected)
        return count

    def burn(self, seconds: float) -> float:
        """Returns TFLOPS, timed on the device."""
        elapsed, products = 0.0, 0
        while not products or elapsed < seconds:
            start, end = cupy.cuda.Event(), cupy.cuda.Event()
            start.record()
            counts = [self.step() for _ in range(self.rounds)]
            end.record()
            end.synchronize()
            elapsed += cupy.cuda.get_elapsed_time(start, end) / 1000
            products += self.rounds
            self.wrong += sum(map(int, counts))
        return 2 * SIDE**3 * products / elapsed / 1e12


class TensorBurner(Burner):
    """Each product stays in memory for a whole turn, and is checked just before its place is needed again."""

    rounds = 50

    def __init__(self) -> None:
        device = cupy.cuda.Device()
        super().__init__("tf32" if int(device.compute_capability) >= 80 else "fp16")
        self.wrong += int(super().step())  # what cuBLAS and the comparison need is now set aside
        free, _ = device.mem_info
        room = min(free / 2, MOST_HOST_BYTES) if device.attributes["Integrated"] else free * MEMORY_SHARE
        self._places = [self._expected.copy()]
        with contextlib.suppress(MemoryError):  # a quota may end it sooner
            while self.bytes + 2 * self._expected.nbytes <= room:
                self._places.append(self._expected.copy())
        del self._places[max(1, len(self._places) - 1) :]  # room for the comparison
        self._turns = itertools.cycle(self._places)

    @property
    def bytes(self) -> int:
        return len(self._places) * int(self._expected.nbytes)

    def step(self) -> int:
        place = next(self._turns)
        count: int = cupy.count_nonzero(place != self._expected)
        cupy.dot(self._left, self._right, out=place)
        return count

    def check_the_rest(self) -> None:
        self.wrong += sum(int(cupy.count_nonzero(each != self._expected)) for each in self._places)


def main(seconds: str, samples: str, measured: str = "", stop: str = "") -> None:
    burner = TensorBurner() if measured else Burner()
    burner.burn(1)
    rates = [burner.burn(float(seconds) / int(samples)) for _ in range(int(samples))]
    result = {"version": cupy.__version__, "bus_id": cupy.cuda.Device().pci_bus_id, "precision": burner.precision}
    if isinstance(burner, TensorBurner):
        Path(measured).touch()
        deadline = time.monotonic() + LINGER_SECONDS
        while not Path(stop).exists() and time.monotonic() < deadline:
            burner.burn(0)
        burner.check_the_rest()
        result["memory_mib"] = burner.bytes // 2**20
    print(json.dumps({**result, "wrong": burner.wrong, "tflops": rates}))


if __name__ == "__main__":
    main(*sys.argv[1:])
