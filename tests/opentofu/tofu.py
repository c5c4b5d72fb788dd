"""The real OpenTofu and its OpenStack provider, as `make opentofu` installs them."""

import json
import re
import shutil
from pathlib import Path

import yaml

from tests.support.pages import PROJECT

INSTALLED = PROJECT / ".venv-opentofu"
# The provider sleeps for seconds over each resource, so all that can should do so together.
_AT_ONCE = "-parallelism=50"


class Tofu:
    """Works on a copy of a module, on a machine of the lab, from where no route leads out."""

    def __init__(self, site, module, folder, credential):
        self._site, self._folder = site, folder
        shutil.copytree(module, folder, ignore=shutil.ignore_patterns(".terraform*", "*.tfstate*", "*.tfvars"))
        self._write_clouds_file(credential)
        self._write_mirror()

    def run(self, *arguments):
        """What it printed. Any exit status but 0 fails the test."""
        environment = {
            "HOME": self._folder,
            "CHECKPOINT_DISABLE": 1,
            "TF_CLI_ARGS": "-no-color",
            "TF_CLI_CONFIG_FILE": self._folder / "tofurc",
            "TF_INPUT": 0,
            "OS_CLIENT_CONFIG_FILE": self._folder / "clouds.yaml",
            "OS_CLOUD": "ci",
            "OS_USE_OCTAVIA": "true",
        }
        only = "env", "--ignore-environment", *(f"{name}={value}" for name, value in environment.items())
        return self._site.out("server", *only, INSTALLED / "bin/tofu", f"-chdir={self._folder}", *arguments)

    def apply(self):
        """Returns the outputs."""
        self.run("apply", "-auto-approve", _AT_ONCE)
        return {name: output["value"] for name, output in json.loads(self.run("output", "-json")).items()}

    def destroy(self):
        self.run("destroy", "-auto-approve", _AT_ONCE)

    def _write_clouds_file(self, credential):
        inner = Path(self._site.lab.environment["OS_CLIENT_CONFIG_FILE"])
        admins = yaml.safe_load(inner.read_text())["clouds"]["netmuster"]
        auth = {
            "auth_url": admins["auth"]["auth_url"].removesuffix("/v3"),  # As deployment tools write it.
            "application_credential_id": credential["id"],
            "application_credential_secret": credential["secret"],
        }
        cloud = {"auth_type": "v3applicationcredential", "auth": auth, "cacert": admins["cacert"]}
        (self._folder / "clouds.yaml").write_text(yaml.safe_dump({"clouds": {"ci": cloud}}))

    def _write_mirror(self):
        """The package files the provider under an address that it has since left, so this links it to the module's."""
        mirror = self._folder / "mirror"
        (self._folder / "tofurc").write_text(
            f'provider_installation {{\n  filesystem_mirror {{ path = "{mirror}" }}\n}}\n'
        )
        (address,) = re.findall(r"provider\[(.+?)\]", self.run("providers"))
        (versions,) = INSTALLED.glob("plugins/*/*/openstack")
        shutil.copytree(versions, mirror / address, copy_function=lambda source, link: Path(link).symlink_to(source))
