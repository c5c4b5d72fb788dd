"""Lets a test give files away. Root really does; for anyone else, this process only believes it."""

import os


def act_as_root(monkeypatch):
    if os.geteuid() == 0:
        return
    owners, real_stat = {}, os.stat

    def stat(path, **options):
        found = real_stat(path, **options)
        times = {name: getattr(found, name) for name in ("st_atime", "st_mtime", "st_ctime")}
        return os.stat_result([*found[:4], *owners.get(found.st_ino, (0, 0)), *found[6:]], times)

    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(os, "stat", stat)
    monkeypatch.setattr(os, "chown", lambda path, *owner, **_: owners.update({real_stat(path).st_ino: owner}))
