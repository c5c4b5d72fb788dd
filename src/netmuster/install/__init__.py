"""Sets a machine up as a server or a host, under systemd. `files` holds links to those in deploy/."""
