"""The first accounts, and the clouds.yaml that lets the stock clients use them."""

import secrets
import uuid
from pathlib import Path

import yaml

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import NetmusterError
from netmuster.model.files import write_private
from netmuster.server.identity.login import REGION
from netmuster.server.identity.passwords import hash_password
from netmuster.server.store.tables import projects, role_assignments, users

_CLOUDS = {"netmuster": ("admin", "admin"), "netmuster-demo": ("demo", "member")}


def provide_clouds_file(tx: Transaction, path: Path, url: str, ca_file: Path) -> None:
    """Create the accounts on the first start. Later, only keep the file's address current."""
    if not tx.find(users):
        document = {"clouds": {cloud: _create_account(tx, *account) for cloud, account in _CLOUDS.items()}}
        stale = list(document["clouds"].values())
    elif path.exists():
        try:
            document = yaml.safe_load(path.read_bytes())
            ours = [entry for cloud, entry in document["clouds"].items() if cloud in _CLOUDS]
            stale = [entry for entry in ours if entry["auth"]["auth_url"] != f"{url}/v3"]
        except (yaml.YAMLError, KeyError, TypeError, AttributeError):
            raise NetmusterError(f"{path} is not a clouds.yaml any more. Repair it, or move it away.") from None
    else:
        return
    for entry in stale:
        entry["auth"]["auth_url"] = f"{url}/v3"
        if url.startswith("https:"):
            entry["cacert"] = str(ca_file)
    if stale:
        # Before the commit: a crash in between repeats the first start, where the other order would lose the passwords.
        write_private(path, yaml.safe_dump(document, sort_keys=False).encode())


def _create_account(tx: Transaction, name: str, role: str) -> Row:
    password = secrets.token_hex(16)
    project = tx.insert(projects, {"id": uuid.uuid4().hex, "name": name, "description": ""})
    user = tx.insert(users, {"id": uuid.uuid4().hex, "name": name, "password_hash": hash_password(password)})
    tx.insert(role_assignments, {"user_id": user["id"], "project_id": project["id"], "role": role})
    return {
        "auth": {
            "username": name,
            "password": password,
            "project_name": name,
            "user_domain_name": "Default",
            "project_domain_name": "Default",
        },
        "region_name": REGION,
        "identity_api_version": 3,
    }
