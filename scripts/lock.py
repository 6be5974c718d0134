"""Write the exact versions that the tests and the benchmarks install. It needs uv.

Run it after changing a requirement. Arguments go to `uv pip compile`: with --upgrade, every
library moves to its newest allowed version.
"""

import shutil
import sys
from pathlib import Path

from environment import LOWEST_LOCK, OLDEST_PYTHON, PROGRAMS, ROOT, TESTED_LOCK, run


def write_lock(path: Path, *inputs: str) -> None:
    uv = shutil.which("uv", path=PROGRAMS) or shutil.which("uv")
    if uv is None:
        sys.exit("This needs uv. Run `pip install uv`.")
    run(
        *(uv, "pip", "compile", "--quiet", "--universal", "--no-annotate"),
        f"--python-version={'.'.join(map(str, OLDEST_PYTHON))}",
        "--custom-compile-command=python3 scripts/lock.py",
        f"--output-file={path}",
        *inputs,
        *sys.argv[1:],
    )


write_lock(TESTED_LOCK, "pyproject.toml", "--extra=dev")
LOWEST_LOCK.unlink(missing_ok=True)  # uv would keep its versions, even above a lowered bound
write_lock(LOWEST_LOCK, "pyproject.toml", "--extra=test", "--resolution=lowest-direct")
write_lock(ROOT / "benchmarks" / "peers.txt", "benchmarks/peers.in")
