"""Converts a file's bytes to text and back, detecting the encoding."""

import codecs
from pathlib import Path
from typing import NamedTuple

from ._core.errors import InvalidInput

_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "cp932", "cp949", "gb18030"),
]
"""Other code pages are left out, since a short Windows-1252 file is easily mistaken for them."""


class TextFile(NamedTuple):
    text: str
    encoding: str
    """Python's name for the encoding."""

    @property
    def encoding_name(self) -> str:
        return self.encoding.removesuffix("-sig").upper().replace("CP", "Windows-")

    def encode(self, text: str) -> bytes:
        """Encode text like this file. Raises `UnicodeEncodeError` for an unsupported character."""
        return text.encode(self.encoding)


def decode(data: bytes, name: object) -> TextFile:
    """Detect the encoding and decode the data. `name` is the file's name, for error messages."""
    import chardet

    found = chardet.detect(data, max_bytes=len(data) or 1, include_encodings=_ENCODINGS)
    encoding = codecs.lookup(found["encoding"] or "ascii").name.replace("ascii", "utf-8")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InvalidInput(
            f"{name}, line {line}: this is not text in one encoding. Save it as UTF-8."
        ) from None
    if "\0" in text:
        raise InvalidInput(f"{name} is not text. If it should be, save it as UTF-8.")
    return TextFile(text, encoding)


def read_text(path: Path) -> str:
    """Read a text file, and convert every kind of line ending to a newline."""
    try:
        text = decode(path.read_bytes(), path).text
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
