"""`gpucert images`."""

import argparse

from gpucert import config


def main(arguments: argparse.Namespace) -> int:
    settings = config.load(arguments.gpucert_config)
    print("\n".join(sorted({settings.image(key) for key in config.Images.model_fields})))
    return 0
