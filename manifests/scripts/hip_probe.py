"""hip_probe.py add | matmul SAMPLES | load: compute on the first HIP device, and check every value.

No image of AMD's has a ready sample, so this compiles its kernels with hipRTC, for whatever the card is.
"""

import array
import ctypes
import json
import sys
from collections.abc import Sequence
from typing import Any

SOURCE = b"""
extern "C" __global__ void add(const float *a, const float *b, float *c, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) c[i] = a[i] + b[i];
}

// Each thread works out 4 by 4 elements.
extern "C" __global__ void matmul(const float *a, const float *b, float *c, int n) {
    int thread = blockIdx.x * blockDim.x + threadIdx.x, row = thread / (n / 4) * 4, column = thread % (n / 4) * 4;
    if (row >= n) return;
    float sums[4][4] = {};
    for (int k = 0; k < n; k++)
        for (int i = 0; i < 4; i++)
            for (int j = 0; j < 4; j++) sums[i][j] += a[(row + i) * n + k] * b[k * n + column + j];
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) c[(row + i) * n + column + j] = sums[i][j];
}
"""
ELEMENTS, SIDE, BLOCK = 50_000, 2048, 256
SAMPLE_MS = 1000
TO_DEVICE, TO_HOST = 1, 2


def load(name: str) -> Any:
    try:
        return ctypes.CDLL(name)
    except OSError as error:
        sys.exit(f"cannot load the ROCm library: {error}")


def compiled(options: Sequence[bytes] = ()) -> bytes:
    """With no --gpu-architecture among the options, it is for the current device."""
    rtc, program, size = load("libhiprtc.so"), ctypes.c_void_p(), ctypes.c_size_t()
    rtc.hiprtcGetErrorString.restype = ctypes.c_char_p
    status = rtc.hiprtcCreateProgram(ctypes.pointer(program), SOURCE, b"probe.hip", 0, None, None)
    if status := status or rtc.hiprtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options)):
        rtc.hiprtcGetProgramLogSize(program, ctypes.pointer(size))
        rtc.hiprtcGetProgramLog(program, log := ctypes.create_string_buffer(size.value + 1))
        sys.exit(f"{log.value.decode(errors='replace')}\nerror: {rtc.hiprtcGetErrorString(status).decode()}")
    rtc.hiprtcGetCodeSize(program, ctypes.pointer(size))
    rtc.hiprtcGetCode(program, code := ctypes.create_string_buffer(size.value))
    return code.raw


class Device:
    def __init__(self) -> None:
        self._hip = load("libamdhip64.so")
        self._hip.hipGetErrorName.restype = ctypes.c_char_p
        self.call("hipGetDeviceCount", ctypes.pointer(ctypes.c_int()))
        self.call("hipSetDevice", 0)
        self.call("hipDeviceGetPCIBusId", bus := ctypes.create_string_buffer(32), 32, 0)
        self.call("hipRuntimeGetVersion", ctypes.pointer(number := ctypes.c_int()))
        self.bus, self.version = bus.value.decode(), f"{number.value // 10**7}.{number.value // 10**5 % 100}"
        print(f"Computing on the GPU at {self.bus}", flush=True)
        self._module = self.made("hipModuleLoadData", compiled())
        self._events = [self.made("hipEventCreate") for _ in range(2)]

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._hip, name)(*arguments):
            sys.exit(f"error: {name} gave {self._hip.hipGetErrorName(status).decode()}")

    def made(self, name: str, *arguments: object) -> ctypes.c_void_p:
        self.call(name, ctypes.pointer(handle := ctypes.c_void_p()), *arguments)
        return handle

    def copy_of(self, data: bytes) -> ctypes.c_void_p:
        place = self.made("hipMalloc", ctypes.c_size_t(len(data)))
        self.call("hipMemcpy", place, data, ctypes.c_size_t(len(data)), TO_DEVICE)
        return place

    def run(self, kernel: bytes, threads: int, buffers: list[ctypes.c_void_p], n: int, times: int = 1) -> float:
        """Returns the milliseconds that it took."""
        function, values = self.made("hipModuleGetFunction", self._module, kernel), [*buffers, ctypes.c_int(n)]
        arguments = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        self.call("hipEventRecord", self._events[0], None)
        for _ in range(times):
            self.call(
                "hipModuleLaunchKernel", function, -(-threads // BLOCK), 1, 1, BLOCK, 1, 1, 0, None, arguments, None
            )
        self.call("hipEventRecord", self._events[1], None)
        self.call("hipEventSynchronize", self._events[1])
        self.call("hipEventElapsedTime", ctypes.pointer(taken := ctypes.c_float()), *self._events)
        return taken.value

    def require(self, place: ctypes.c_void_p, due: bytes) -> None:
        found = ctypes.create_string_buffer(len(due))
        self.call("hipMemcpy", found, place, ctypes.c_size_t(len(due)), TO_HOST)
        if (raw := found.raw) != due:
            first = next(at for at in range(0, len(due), 4) if raw[at : at + 4] != due[at : at + 4])
            sys.exit(f"Result verification failed at element {first // 4}!")


def floats(values: Sequence[int]) -> bytes:
    return array.array("f", values).tobytes()


def add(device: Device) -> None:
    inputs = [floats(range(0, step * ELEMENTS, step)) for step in (1, 2)]
    buffers = [device.copy_of(each) for each in (*inputs, bytes(4 * ELEMENTS))]
    device.run(b"add", ELEMENTS, buffers, ELEMENTS)
    device.require(buffers[2], floats(range(0, 3 * ELEMENTS, 3)))
    print("Test PASSED")


def matrices(n: int) -> tuple[bytes, bytes, bytes]:
    """Two and their product. They hold small whole numbers in short cycles, so each sum is exact and is soon known."""
    left = [[row + k % 3 for k in range(n)] for row in range(5)]
    right = [[row + column % 4 for column in range(n)] for row in range(7)]
    sums = [[sum(each[k] * right[k % 7][column] for k in range(n)) for column in range(4)] for each in left]
    cycles = [list(map(floats, rows)) for rows in (left, right, [each * (n // 4) for each in sums])]
    first, second, product = (b"".join(rows[row % len(rows)] for row in range(n)) for rows in cycles)
    return first, second, product


def matmul(device: Device, samples: int) -> None:
    """With no samples, it goes on for ever."""
    first, second, product = matrices(SIDE)
    buffers, rates = [device.copy_of(each) for each in (first, second, bytes(len(product)))], list[float]()
    shape = (b"matmul", SIDE * SIDE // 16, buffers, SIDE)
    times = 1 + int(SAMPLE_MS / max(0.1, device.run(*shape, 10) / 10))
    while not samples or len(rates) <= samples:  # the first warms up
        rates.append(2 * SIDE**3 * times / device.run(*shape, times) / 1e9)
        device.require(buffers[2], product)
    print(json.dumps({"version": device.version, "bus_id": device.bus, "side": SIDE, "tflops": rates[1:]}))


if __name__ == "__main__":
    add(Device()) if sys.argv[1] == "add" else matmul(Device(), int(sys.argv[2]) if sys.argv[2:] else 0)
