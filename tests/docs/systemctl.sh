# Stands in for `systemctl enable --now UNIT`. It starts the installed unit's command with its EnvironmentFile, as root
# and with none of its restrictions.
systemctl() (
    [ "$1 $2" = "enable --now" ]
    unit=/etc/systemd/system/$3.service
    command=$(sed -n 's/^ExecStart=//p' "$unit")
    file=$(sed -n 's/^EnvironmentFile=-//p' "$unit")
    variables=$([ ! -f "$file" ] || cat "$file")
    setsid --fork env -i -C / PATH=/usr/sbin:/usr/bin:/sbin:/bin $variables $command \
        </dev/null >>"$LOGS/$(uname -n)-$3.log" 2>&1
)
