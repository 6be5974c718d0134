"""Keeps the start and the end of a tool's output, so that its memory use is bounded."""

from ..._secrets.masking import mask, settled

HEAD = 12_000
TAIL = 8_000
"""Characters to keep from the end of the output, where errors appear."""


class Printout:
    def __init__(self) -> None:
        self._head = ""
        self._tail = ""
        self._length = 0
        self._unsettled = ""

    def write(self, text: str) -> None:
        """Add text. Mask secrets first, because dropping the middle could cut a secret in two."""
        text = self._unsettled + text
        end = settled(text)
        self._unsettled = text[end:]
        self._keep(mask(text[:end]))

    def _keep(self, text: str) -> None:
        room = HEAD - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[room:][-TAIL:])[-TAIL:]
        self._length += len(text)

    def paragraph(self, text: str) -> None:
        """Add text that starts on a new line and ends with a newline."""
        so_far = self._unsettled or self._tail or self._head
        self.write(("\n" if so_far and not so_far.endswith("\n") else "") + text + "\n")

    def end_with_status(self, status: int) -> None:
        self.paragraph(f"[Exit status {status}]" if status >= 0 else f"[Ended by signal {-status}]")

    def __str__(self) -> str:
        self._keep(mask(self._unsettled))
        self._unsettled = ""
        lost = self._length - len(self._head) - len(self._tail)
        gap = f"\n[{lost:,} characters are left out. Print less.]\n" if lost else ""
        return (self._head + gap + self._tail).rstrip("\n")
