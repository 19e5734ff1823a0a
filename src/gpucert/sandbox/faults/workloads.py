"""Faults that only real workloads show."""

from gpucert.sandbox.faults.kinds import Fault, of_card, of_machine

FAULTS = {
    "cpu-fallback": of_machine("cuDF, Triton and Ollama quietly compute on the CPU", cuda_in_workloads="cpu-fallback"),
    "wrong-gpu": of_machine("workloads all run on the pod's first GPU", cuda_in_workloads="first-gpu-only"),
    "wrong-under-load": of_card("one GPU passes vectoradd, but miscalculates under load", under_load="wrong"),
    "hang-under-load": of_card("one GPU passes vectoradd, but hangs under load", under_load="hang"),
    "out-of-memory": of_card("something outside Kubernetes holds most of one GPU's memory", under_load="no-memory"),
    "overheats-under-load": of_card("one GPU goes into thermal slowdown in a burn-in", under_load="overheats"),
    "ecc-under-load": of_card("a burn-in gives one GPU uncorrected ECC errors", under_load="ecc-errors"),
    "diag-fails": of_card("one GPU fails DCGM's diagnostic", diagnostic="fail"),
    "triton-image-missing": Fault(
        "the node's registry lacks the Triton image", lambda _, machine: machine.missing_images.append("tritonserver")
    ),
    "engine-build-fails": of_machine("TensorRT cannot build an engine", engine_builder="broken"),
    "triton-loses-count": of_machine("Triton's counters miss requests", triton_counters="lossy"),
    "empty-trace": of_machine("nsys records no CUDA call", tracing="empty"),
    "corrupt-interconnect": of_machine("data between the GPUs arrives damaged", interconnect="corrupts"),
}

ODDITIES = {
    "slow-gpu": of_card("one GPU is 10% slower", speed=0.9),
    "slow-fp16": of_card("one GPU is slower in FP16 than in FP32", fp16_speed=0.2),
    "persistence-off": of_card("one GPU has persistence mode off", persistence_mode=False),
    "no-kernel-trace": of_machine("nsys gets no kernel data, as under WSL", tracing="no-kernel-data"),
}
