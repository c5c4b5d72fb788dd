"""The first accounts, and the clouds.yaml that lets the stock clients use them."""

import logging
import secrets
import uuid
from pathlib import Path

import yaml

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import NetmusterError
from netmuster.model.files import keep_copy, write_private
from netmuster.server.identity.login import REGION
from netmuster.server.identity.passwords import hash_password
from netmuster.server.store import events
from netmuster.server.store.tables import projects, role_assignments, users

log = logging.getLogger(__name__)
_CLOUDS = {"netmuster": ("admin", "admin"), "netmuster-demo": ("demo", "member")}


def provide_clouds_file(tx: Transaction, path: Path, url: str, ca_file: Path) -> None:
    """Create the accounts on the first start. Later, only keep the file's address current."""
    if not tx.find(users):
        if copy := keep_copy(path, "first-start"):
            log.warning("The database has no users, so new ones are made. What %s held is in %s.", path, copy)
        document = {"clouds": {cloud: _create_account(tx, *account) for cloud, account in _CLOUDS.items()}}
        stale = list(document["clouds"].values())
    elif path.exists():
        document = _read(path)
        ours = [entry for cloud, entry in document["clouds"].items() if cloud in _CLOUDS]
        stale = [entry for entry in ours if entry["auth"]["auth_url"] != f"{url}/v3"]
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
    password, password_hash = new_password()
    project = tx.insert(projects, {"id": uuid.uuid4().hex, "name": name, "description": ""})
    user = tx.insert(users, {"id": uuid.uuid4().hex, "name": name, "password_hash": password_hash})
    tx.insert(role_assignments, {"user_id": user["id"], "project_id": project["id"], "role": role})
    return _entry(name, password)


def _entry(name: str, password: str) -> Row:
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


def new_password() -> tuple[str, str]:
    """A random one, and its hash."""
    password = secrets.token_hex(16)
    return password, hash_password(password)


def reset_administrator(tx: Transaction, path: Path, password: str, password_hash: str) -> None:
    """Any other cloud in the file stays. The server corrects the address at its next start."""
    project = tx.first(projects, name="admin") or tx.insert(projects, {"id": uuid.uuid4().hex, "name": "admin"})
    user = tx.first(users, name="admin") or tx.insert(users, {"id": uuid.uuid4().hex, "name": "admin"})
    assignment = {"user_id": user["id"], "project_id": project["id"], "role": "admin"}
    tx.update(projects, project, {"enabled": True})
    tx.update(users, user, {"enabled": True, "password_hash": password_hash})
    if not tx.find(role_assignments, **assignment):
        tx.insert(role_assignments, assignment)
    events.record(tx, "identity", "The password of admin was reset on the server's machine.")
    document = _read(path) if path.exists() else {"clouds": {}}
    earlier, entry = document["clouds"].get("netmuster", {}), _entry("admin", password)
    entry["auth"]["auth_url"] = earlier.get("auth", {}).get("auth_url", "http://127.0.0.1:9696/v3")
    document["clouds"]["netmuster"] = earlier | entry
    keep_copy(path, "reset")
    write_private(path, yaml.safe_dump(document, sort_keys=False).encode())


def _read(path: Path) -> Row:
    try:
        document = yaml.safe_load(path.read_bytes())
        if all(entry["auth"]["auth_url"] for cloud, entry in document["clouds"].items() if cloud in _CLOUDS):
            return dict(document)
    except (yaml.YAMLError, KeyError, TypeError, AttributeError):
        pass
    raise NetmusterError(f"{path} is not a clouds.yaml any more. Repair it, or move it away.")
