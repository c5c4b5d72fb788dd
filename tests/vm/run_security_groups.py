"""Not named test_*, since `make vm` is what runs it."""

import pytest

from tests.vm.test_security_groups import FOLDER, pytest_in_vm


@pytest.mark.timeout(3700)
@pytest.mark.parametrize("module", ["against_the_reference", "changes", "failing_closed", "paths"])
def test_on_debian_s_kernel(tmp_path, module):
    pytest_in_vm(tmp_path, f"{FOLDER}/test_{module}.py", timeout=3600)
