"""Stands in for Ollama. Its server and its command line meet in a file, and its one model knows one fact."""

import argparse
import atexit
import os
import signal
import sys
from pathlib import Path

from . import gpu

_LIBRARY = ("qwen", "smollm", "llama", "gemma", "tinyllama", "phi")
_REPLY = "The capital of France is Paris, a city on the Seine."
_TOKENS = 128


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="ollama", allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", required=True)
    parsers = {name: commands.add_parser(name) for name in ("serve", "list", "ps", "pull", "create", "run")}
    for name in ("pull", "create", "run"):
        parsers[name].add_argument("model")
    parsers["create"].add_argument("-f", type=Path, required=True)
    parsers["run"].add_argument("prompt")
    for name in ("--verbose", "--nowordwrap"):
        parsers["run"].add_argument(name, action="store_true")
    options, home = parser.parse_args(arguments), Path(os.environ["HOME"], ".ollama")
    if options.command == "serve":
        return _serve(home)
    if not (home / "server").exists():
        sys.exit("Error: could not connect to ollama server, run 'ollama serve' to start it")
    device = gpu.Gpu((home / "server").read_text(encoding="utf-8"))
    if options.command == "pull" and not options.model.startswith(_LIBRARY):
        sys.exit("Error: pull model manifest: file does not exist")
    if options.command == "create":
        (home / options.model).write_bytes(options.f.read_bytes())
    if options.command == "run":
        if not (home / options.model).exists():
            sys.exit("Error: pull model manifest: file does not exist")
        _generate(device, verbose=options.verbose)
    if options.command == "ps":
        processor = "100% CPU" if gpu.falls_back() else "82%/18% CPU/GPU" if device.full else "100% GPU"
        print("NAME              ID              SIZE      PROCESSOR    CONTEXT    UNTIL")
        print(f"gpucert:latest    a8b0c5157701    820 MB    {processor}     2048       4 minutes from now")
    return 0


def _serve(home: Path) -> int:
    version, device, facts = gpu.image_tag(), gpu.visible()[0], gpu.machine()
    memory = f'total="{facts["memory_mib"] / 1024:.1f} GiB" available="{facts["memory_mib"] / 1024 - 0.4:.1f} GiB"'
    common = f"compute={facts['compute']} driver={facts['cuda']}"
    if gpu.falls_back():
        found = 'id=cpu library=cpu compute="" name=cpu description=cpu libdirs=ollama driver="" pci_id="" type=""'
    elif [int(each) for each in version.split(".") if each.isdigit()] < [0, 12, 4]:
        found = f'id={device.cuda_uuid} library=cuda variant=v12 {common} name="{device.model}"'
    else:
        found = f'id={device.cuda_uuid} filter_id="" library=CUDA {common} name=CUDA0 description="{device.model}"'
    print(f'level=INFO source=routes.go msg="Listening on {os.environ["OLLAMA_HOST"]} (version {version})"')
    print(f'level=INFO source=types.go msg="inference compute" {found} {memory}', flush=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    home.mkdir(exist_ok=True)
    (home / "starting").write_text(device.uuid, encoding="utf-8")
    atexit.register((home / "starting").replace(home / "server").unlink)
    signal.pause()
    return 0


def _generate(device: gpu.Gpu, *, verbose: bool) -> None:
    device.launch()
    rate = device.rate("tokens_per_second") / (20 if gpu.falls_back() or device.full else 1)
    print("G" * 31 if device.wrong else _REPLY, end="\n\n")
    if verbose:
        print(f"total duration:       {_TOKENS / rate + 0.1:.6f}s")
        print(f"prompt eval rate:     {20 * rate:.2f} tokens/s")
        print(f"eval count:           {_TOKENS} token(s)")
        print(f"eval duration:        {_TOKENS / rate:.6f}s")
        print(f"eval rate:            {rate:.2f} tokens/s")
