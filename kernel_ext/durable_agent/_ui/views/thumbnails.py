"""Shrinks images for saved outputs. This needs Pillow, which matplotlib installs."""

import base64
import functools
import io

from ..._display import models

_SIDES = (900, 640, 440, 300, 200)
_COLOURS = 48
_MOST_PIXELS = 16_000_000


def within(image: models.Image, most: int) -> models.Image | None:
    """The largest copy of the image that fits in `most` characters, or None."""
    if len(image["data"]) <= most:
        return image
    for side in _SIDES:
        data = _thumbnail(image["data"], side)
        if data and len(data) <= most:
            return {"type": "image", "media_type": "image/png", "data": data}
    return None


@functools.lru_cache(64)
def _thumbnail(data: str, side: int) -> str | None:
    try:
        from PIL import Image

        file = io.BytesIO(base64.b64decode(data))
        with Image.open(file, formats=("PNG", "JPEG", "GIF", "WEBP")) as image:
            if image.width * image.height > _MOST_PIXELS:
                return None
            smaller = image.convert("RGBA")
        smaller.thumbnail((side, side))
        written = io.BytesIO()
        smaller.quantize(_COLOURS).save(written, "PNG")
    except Exception:  # no Pillow, or invalid data: the output then points to the journal
        return None
    return base64.b64encode(written.getvalue()).decode()
