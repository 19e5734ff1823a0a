"""`python -m standins PROGRAM ARGUMENT...`."""

import contextlib
import importlib
import io
import os
import sys

from .gpu import machine


def main(program: str, *arguments: str) -> int:
    if real := machine()["real_programs"].get(program):
        os.execv(real, [real, *arguments])
    module = importlib.import_module(f"{__package__}.{program.replace('-', '_')}")
    if machine()["tool_output"] == "whole" or program == "tritonserver" or arguments[:1] == ("serve",):
        return int(module.main(list(arguments)))
    with contextlib.redirect_stdout(io.StringIO()) as output:
        code = module.main(list(arguments))
    print(output.getvalue()[: output.tell() * 2 // 3])
    return int(code)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
