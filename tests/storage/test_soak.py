import re
import subprocess
import sys

import pytest

from support.paths import ROOT

SOAK = ROOT / "scripts" / "soak.py"


@pytest.mark.slow
def test_short_soak_loses_and_repeats_nothing():
    done = subprocess.run([sys.executable, SOAK, "--kills=30"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    # The kills must have hit something.
    assert re.search(r"[1-9]\d*  model calls cut off", done.stdout)
