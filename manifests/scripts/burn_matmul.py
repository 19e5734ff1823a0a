"""burn_matmul.py SECONDS SAMPLES MEASURED STOP: multiply large matrices, and check every element of every product.

When the time is up it creates the file MEASURED, and keeps the GPU loaded until STOP exists, so that nvidia-smi can
look at a hot card.
"""

import json
import sys
import time
from pathlib import Path

import cupy
import numpy

BLOCK, TILES = 64, 128
SIDE = BLOCK * TILES
ROUNDS = 5
LINGER_SECONDS = 30


class Burner:
    def __init__(self) -> None:
        # Whole numbers whose sums stay below 2**24, so that FP32 is exact in any order of adding.
        left, right = numpy.random.RandomState(0).randint(-32, 33, (2, BLOCK, BLOCK)).astype("float32")
        self._left, self._right, self._expected = (
            cupy.tile(cupy.asarray(each), (TILES, TILES)) for each in (left, right, left @ right * TILES)
        )
        self.wrong = 0

    def burn(self, seconds: float) -> float:
        """Returns TFLOPS, timed on the device."""
        elapsed, products = 0.0, 0
        while not products or elapsed < seconds:
            start, end = cupy.cuda.Event(), cupy.cuda.Event()
            start.record()
            counts = [cupy.count_nonzero(self._left @ self._right != self._expected) for _ in range(ROUNDS)]
            end.record()
            end.synchronize()
            elapsed += cupy.cuda.get_elapsed_time(start, end) / 1000
            products += ROUNDS
            self.wrong += sum(map(int, counts))
        return 2 * SIDE**3 * products / elapsed / 1e12


def main(seconds: str, samples: str, measured: str, stop: str) -> None:
    burner = Burner()
    burner.burn(1)
    rates = [burner.burn(float(seconds) / int(samples)) for _ in range(int(samples))]
    Path(measured).touch()
    deadline = time.monotonic() + LINGER_SECONDS
    while not Path(stop).exists() and time.monotonic() < deadline:
        burner.burn(0)
    bus_id = cupy.cuda.Device().pci_bus_id
    print(json.dumps({"version": cupy.__version__, "bus_id": bus_id, "wrong": burner.wrong, "tflops": rates}))


if __name__ == "__main__":
    main(*sys.argv[1:])
