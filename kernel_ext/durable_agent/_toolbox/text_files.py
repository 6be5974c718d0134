"""Files that people write by hand, in whichever Unicode form their editor saves."""

import json
from pathlib import Path

from .._core.errors import InvalidInput


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InvalidInput(f"{path}, line {line}, is not Unicode text. Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
