import pytest

from tests.support import packages
from tests.support.pages import PROJECT

pytestmark = pytest.mark.slow

EXAMPLE = PROJECT / "examples/traffic-counters"


def test_the_example_s_own_tests_pass(tmp_path):
    packages.register((EXAMPLE / "pyproject.toml").read_text(), tmp_path)

    assert "5 passed" in packages.run_tests(EXAMPLE / "tests", tmp_path, EXAMPLE)
