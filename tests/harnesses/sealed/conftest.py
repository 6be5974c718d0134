import pytest

from support import rigs
from support.sealed import is_sealed

if not is_sealed():
    raise pytest.UsageError(
        "These tests start real coding agents, so they run only with no network and an empty home: "
        "python tests/support/sealed.py pytest tests/harnesses/sealed -k NAME"
    )


@pytest.fixture(params=rigs.NAMES)
def rig(request):
    return rigs.load(request.param)
