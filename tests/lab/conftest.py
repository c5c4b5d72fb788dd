from contextlib import ExitStack, closing

import pytest

from tests.support.lab import forking_daemons, running_site
from tests.support.lending import Lender


@pytest.fixture(scope="package")
def lender(tmp_path_factory):
    with forking_daemons(), closing(Lender(lambda: tmp_path_factory.mktemp("fleet"))) as lender:
        yield lender


@pytest.fixture
def start_site(tmp_path, lender, request):
    """Takes the options of `Lab.up`, and `settings`: the text of a file for all, or such texts by host.

    A test that asks for nothing but a number of hosts may be lent a fleet that is running. It may still do as it likes.
    """
    with ExitStack() as stack:

        def start(settings=None, hosts=3, **options):
            if not settings and not options and lender.can_lend():
                stack.callback(lambda: request.node.add_report_section("teardown", "fleet", lender.why_not_kept or ""))
                return stack.enter_context(lender.lend(tmp_path / "lab", hosts))
            by_host = settings if isinstance(settings, dict) else {"all": settings} if settings else {}
            for name, text in by_host.items():
                (tmp_path / f"{name}.ini").write_text(text)
            files = [(name, tmp_path / f"{name}.ini") for name in by_host]
            options |= {
                "config_files": [path for name, path in files if name == "all"],
                "host_config": [(name, path) for name, path in files if name != "all"],
            }
            return stack.enter_context(running_site(tmp_path / "lab", hosts=hosts, **options))

        yield start


@pytest.fixture
def site(start_site):
    """Three admitted hosts."""
    return start_site()
