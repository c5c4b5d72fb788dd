#!/bin/sh -e
# Stands in for systemctl, systemd-run and journalctl. It starts an installed unit's command with its EnvironmentFile and
# its credential, as root and with none of its restrictions. It runs none of systemd's own units.
for name; do :; done
name=${name%.service}
log=$LOGS/$(uname -n)-$name.log
pid=/run/$name.pid

start() {
    unit=/etc/systemd/system/$name.service
    [ -f "$unit" ] || unit=/usr/local/lib/systemd/system/$name.service
    credentials=/run/credentials/$name.service
    credential=$(sed -n 's/^LoadCredential=//p' "$unit")
    [ -z "$credential" ] || install -D -m 400 "${credential#*:}" "$credentials/${credential%%:*}"
    command=$(sed -n "s|%d|$credentials|; s/^ExecStart=//p" "$unit")
    file=$(sed -n 's/^EnvironmentFile=-//p' "$unit")
    variables=$([ ! -f "$file" ] || cat "$file")
    setsid env -i -C / PATH=/usr/sbin:/usr/bin:/sbin:/bin $variables $command </dev/null >>"$log" 2>&1 &
    echo $! >"$pid"
}

case "$*" in
"enable --now "* | "start "*) start ;;
"stop "*) [ ! -f "$pid" ] ;; # No test here stops a unit that runs.
"show --value --property=MainPID "*) cat "$pid" ;;
--boot*) tail "$log" ;;
daemon-reload | "enable "* | "reset-failed "* | "restart systemd-"* | *systemd-sysctl*) ;;
*) false ;;
esac
