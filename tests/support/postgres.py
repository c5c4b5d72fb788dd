"""Debian's PostgreSQL, on a loopback port."""

import itertools
import signal
import subprocess
from contextlib import suppress

import psycopg

from netmuster.client.waiting import wait_for
from netmuster.lab import postgres
from netmuster.lab.processes import free_port

# Tests leave many databases behind, and autovacuum would visit each of them every minute.
_SETTINGS = "fsync=off", "autovacuum=off", "checkpoint_flush_after=0"


class Postgres:
    def __init__(self, folder, primary=None):
        """With a `primary`, a replica that has all that this has now, and gets nothing more."""
        self._folder, self.port, self._process, self._numbers = folder, free_port(), None, itertools.count()
        if primary:
            options = "--checkpoint=fast", "--no-sync", "--no-manifest"
            subprocess.run(["pg_basebackup", "--dbname", primary.url(), "--pgdata", folder, *options], check=True)
            (folder / "standby.signal").touch()
        else:
            postgres.create_cluster(folder)
            with (folder / "pg_hba.conf").open("a") as rules:
                rules.write("host replication all 127.0.0.1/32 trust\n")

    def start(self):
        command = postgres.server_command(self._folder, "127.0.0.1", self.port, *_SETTINGS)
        with self._folder.with_suffix(".log").open("ab") as log:
            self._process = subprocess.Popen(["setpriv", "--pdeathsig=QUIT", *command], stdout=log, stderr=log)
        wait_for(self._answers, "PostgreSQL")
        return self

    def follow(self, primary):
        """From now on it gets what the primary commits."""
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"ALTER SYSTEM SET primary_conninfo = '{primary.url()}'")
            connection.execute("SELECT pg_reload_conf()")

    def catch_up(self, primary):
        with psycopg.connect(primary.url()) as ahead, psycopg.connect(self.url(), autocommit=True) as behind:
            end = ahead.execute("SELECT pg_current_wal_lsn()").fetchone()
            wait_for(lambda: behind.execute("SELECT pg_last_wal_replay_lsn() >= %s", end).fetchone()[0], "the replica")

    def promote(self):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            assert connection.execute("SELECT pg_promote()").fetchone() == (True,)
        return self

    def close(self):
        if self._process:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()

    def url(self, name="postgres"):
        return f"postgresql://{postgres.USER}@127.0.0.1:{self.port}/{name}"

    def new_database(self, like=None):
        """Empty, or a copy of the one at that URL."""
        name, template = f"test{next(self._numbers)}", like.rpartition("/")[2] if like else "template1"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY FILE_COPY")
        return self.url(name)

    def drop_database(self, url):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {url.rpartition('/')[2]} (FORCE)")

    def _answers(self):
        assert self._process.poll() is None, self._folder.with_suffix(".log").read_text()
        with suppress(psycopg.OperationalError), psycopg.connect(self.url()):
            return True
        return False
