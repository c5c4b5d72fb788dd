"""Lets a host of the lab be set up as a real one is."""

_OWN_FILES = """
set -e
for folder in /var/lib /var/log /var/cache /dev/shm /sys/fs/cgroup; do mount -t tmpfs none $folder; done
for folder in /etc /opt; do
    mkdir -p /run/own$folder/upper /run/own$folder/work
    mount -t overlay -o lowerdir=$folder,upperdir=/run/own$folder/upper,workdir=/run/own$folder/work none $folder
done
"""


def set_up(site, host, script, *arguments, input=None):
    """What the script writes to the system's folders stays in that host's memory. The host sees no cgroups."""
    site.run(host, "sh", "-c", _OWN_FILES + script, *arguments, input=input)
