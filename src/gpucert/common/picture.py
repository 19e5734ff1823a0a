"""Pictures travel to a pod decoded: the images that serve models have no library for it."""

from pathlib import Path

from PIL import Image

SIDE = 224


def decode(path: Path) -> bytes:
    """The red, the green and the blue plane, resized as Triton's own client does it."""
    try:
        with Image.open(path) as opened:
            resized = opened.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read the picture '{path}': {error}") from None
    return b"".join(plane.tobytes() for plane in resized.split())
