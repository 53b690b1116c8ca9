"""A pytest plugin with DeepLC's and IM2Deep's weights, and a server that has them."""

import os

import pytest

from ensembay.build.networks import why_unavailable
from ensembay.build.options import BuildOptions
from support import DATA, ROOT
from support.servers import Server

NETWORKS = ("DeepLC_4", "IM2Deep_2")
_CACHE = ROOT / ".pytest_cache" / "ensembay"


@pytest.fixture(scope="session")
def modified_weights():
    """A folder for --weights. The wheels come from the package index, once for all runs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENSEMBAY_HOME", str(_CACHE))
        patch.delenv("ENSEMBAY_OFFLINE", raising=False)
        for name in NETWORKS:
            if reason := why_unavailable(name, BuildOptions(weights=None)):
                if DATA.is_dir() or os.environ.get("ENSEMBAY_TEST_DATA_REQUIRED"):
                    raise reason
                pytest.skip(f"needs a package index: {reason.reason}")
    return _CACHE / "weights"


@pytest.fixture(scope="session")
def modified_server(modified_weights):
    """`ensembay serve` with the starter networks, DeepLC_4 and IM2Deep_2."""
    models = ",".join(["starter_intensity", "starter_irt", *NETWORKS])
    with Server("--weights", modified_weights, "--models", models) as running:
        yield running
