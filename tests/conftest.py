import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def recorded():
    """Compare text with a reviewed file. `RECORD=1 pytest` rewrites the files, for review in `git diff`."""

    def compare(path, text):
        if os.environ.get("RECORD"):
            path.write_text(text, encoding="utf-8")
        assert text == path.read_text(encoding="utf-8")

    return compare
