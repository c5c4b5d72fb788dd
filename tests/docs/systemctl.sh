# Stands in for `systemctl enable --now UNIT`. It starts the installed unit's command with its EnvironmentFile and its
# credential, as root and with none of its restrictions.
systemctl() (
    [ "$1 $2" = "enable --now" ]
    unit=/etc/systemd/system/$3.service
    credentials=/run/credentials/$3.service
    credential=$(sed -n 's/^LoadCredential=//p' "$unit")
    [ -z "$credential" ] || install -D -m 400 "${credential#*:}" "$credentials/${credential%%:*}"
    command=$(sed -n "s|%d|$credentials|; s/^ExecStart=//p" "$unit")
    file=$(sed -n 's/^EnvironmentFile=-//p' "$unit")
    variables=$([ ! -f "$file" ] || cat "$file")
    setsid --fork env -i -C / PATH=/usr/sbin:/usr/bin:/sbin:/bin $variables $command \
        </dev/null >>"$LOGS/$(uname -n)-$3.log" 2>&1
)
