"""`python -m tests.released.record` keeps a database of the present schema, and what the API answered from it."""

import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.cloud import Cloud
from tests.support.http import log_in
from tests.support.inhabited import contents, inhabit

HERE = Path(__file__).parent
ACCOUNT = "archivist", "secret", "admin"


def schema_name(database):
    """Such as 0008-firewall0001-lbaas0001-qos0001."""
    with closing(sqlite3.connect(database)) as connection:
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'alembic_version%' ORDER BY name"
        return "-".join(
            name.removeprefix("alembic_version").lstrip("_") + connection.execute(f"SELECT * FROM {name}").fetchone()[0]
            for (name,) in connection.execute(query).fetchall()
        )


def record(cloud):
    for name in ("a", "b"):
        cloud.join(name)
    inhabit(cloud)
    user = cloud.admin.create("v3/users", name=ACCOUNT[0], password=ACCOUNT[1])
    (role,) = cloud.admin.get("/v3/roles?name=admin")
    cloud.admin.expect(204, "PUT", f"/v3/projects/{cloud.admin.project_id}/users/{user['id']}/roles/{role['id']}")
    cloud.await_calm()
    answers, database = contents(log_in(cloud.url, *ACCOUNT)), cloud.folder / "netmuster.db"
    cloud.stop()
    with (HERE / f"{schema_name(database)}.sql").open("x") as dump, closing(sqlite3.connect(database)) as connection:
        dump.writelines(f"{' '.join(it.split()) if it[:6] == 'CREATE' else it}\n" for it in connection.iterdump())
    (HERE / f"{schema_name(database)}.json").write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, closing(Cloud(Path(folder))) as cloud:
        record(cloud.start())
