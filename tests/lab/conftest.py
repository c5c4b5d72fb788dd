from contextlib import ExitStack

import pytest

from tests.support.lab import running_site


@pytest.fixture
def start_site(tmp_path):
    """Takes the options of `Lab.up`, and `settings`: the text of a file for all, or such texts by host."""
    with ExitStack() as stack:

        def start(settings=None, **options):
            by_host = settings if isinstance(settings, dict) else {"all": settings} if settings else {}
            for name, text in by_host.items():
                (tmp_path / f"{name}.ini").write_text(text)
            files = [(name, tmp_path / f"{name}.ini") for name in by_host]
            options |= {
                "config_files": [path for name, path in files if name == "all"],
                "host_config": [(name, path) for name, path in files if name != "all"],
            }
            return stack.enter_context(running_site(tmp_path / "lab", **options))

        yield start


@pytest.fixture
def site(start_site):
    """Three admitted hosts."""
    return start_site()
