"""Convert figures, Pillow images and the bytes of image files to formats that models accept."""

import base64
import hashlib
import io
import threading
from typing import Any

from .._core.data import Json
from .._inputs.libraries import is_a

SIDE = 1_568
"""The longest side, in pixels. Providers shrink larger images, so more would only waste space."""
BYTES = 3_750_000
"""The largest image. It is 5 million bytes in base64, the limit of the strictest providers."""

_PAINTED = ("matplotlib.Figure", "matplotlib.SubFigure", "matplotlib.Axes", "PIL.Image")
_METHODS = ("_repr_png_", "_repr_jpeg_")
_drawing = threading.RLock()
"""Matplotlib shares fonts and parsers between figures, and tools run concurrently."""


class NoImage(Exception):
    """A value cannot be used as an image. The message is the reason, as the end of a sentence."""


def media_type(data: bytes | bytearray) -> str | None:
    if data.startswith(b"\x89PNG\r\n\x1a\n"):
        return "image/png"
    if data.startswith(b"\xff\xd8\xff"):
        return "image/jpeg"
    # The next two signatures are letters that a text could begin with, so check more bytes.
    if data.startswith((b"GIF87a", b"GIF89a")) and b"\0" in data:
        return "image/gif"
    if data.startswith(b"RIFF") and data[8:15] == b"WEBPVP8":
        return "image/webp"
    return None


def is_image(value: object) -> bool:
    if isinstance(value, bytes | bytearray):
        return media_type(value) is not None
    return is_a(value, *_PAINTED, "IPython.Image")


def may_draw_itself(value: object) -> bool:
    """Whether the value has `_repr_png_` or `_repr_jpeg_`.

    Such a method may return no image, and the value often has a useful `repr` as well.
    """
    return any(hasattr(type(value), name) for name in _METHODS)


def placeholder(image: Any) -> str:
    """Return the text that replaces an image in JSON data. The image is not rendered."""
    if isinstance(image, bytes | bytearray):
        # The hash distinguishes two calls whose arguments differ only in an image.
        mark = hashlib.sha256(image).hexdigest()[:12]
        return f"[image: {media_type(image)}, {len(image):,} bytes, {mark}]"
    return f"[image: {type(image).__name__}]"


def whole(image: Any) -> object:
    """Return the figure that contains axes or a subfigure. Return any other image unchanged."""
    return image.figure.figure if is_a(image, "matplotlib.Axes", "matplotlib.SubFigure") else image


def image_item(image: Any) -> dict[str, Json]:
    """Encode an image as an item of a prompt or a result.

    The same picture always gives the same bytes, because a prompt that is sent again must match its
    stored run.
    """
    image = whole(image)
    if isinstance(image, bytes | bytearray):
        data = bytes(image)
    elif is_a(image, "matplotlib.Figure"):
        data = _from_figure(image)
    elif is_a(image, "PIL.Image"):
        data = _from_pillow(image)
    else:
        data = _from_display(image)
    if (kind := media_type(data)) is None:
        raise NoImage("it is not PNG, JPEG, GIF or WebP")
    require_small(len(data))
    return {"type": "image", "media_type": kind, "data": base64.b64encode(data).decode()}


def require_small(size: int) -> None:
    if size > BYTES:
        raise NoImage(f"it has {size:,} bytes, and the most is {BYTES:,}. Scale it down")


def _from_figure(figure: Any) -> bytes:
    dpi = min(100, SIDE / max(figure.get_size_inches()))
    file = io.BytesIO()
    with _drawing:
        figure.savefig(
            file,
            format="png",
            dpi=dpi,
            bbox_inches="tight",
            transparent=False,
            metadata={"Software": None},
        )
    return file.getvalue()


def _from_pillow(image: Any) -> bytes:
    photograph = image.format == "JPEG"
    # Saving drops the EXIF orientation, so apply it first. Pillow is already imported here.
    from PIL.ImageOps import exif_transpose

    image = exif_transpose(image)
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.thumbnail((SIDE, SIDE))
    image.info = {}
    if not photograph:
        image.save(file := io.BytesIO(), "PNG")
        if file.tell() <= BYTES:
            return file.getvalue()
    image.convert("RGB").save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def _from_display(value: Any) -> bytes:
    if is_a(value, "IPython.Image"):
        if value.data is None:
            raise NoImage("it is only a link. Download it first")
        offers = iter([value.data])
    else:
        offers = (getattr(value, name)() for name in _METHODS if hasattr(value, name))
    for offer in offers:
        data = offer[0] if isinstance(offer, tuple) else offer  # a tuple is (data, metadata)
        if data:
            return base64.b64decode(data) if isinstance(data, str) else bytes(data)
    raise NoImage("it gave no picture of itself")
