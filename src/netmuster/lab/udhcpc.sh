#!/bin/sh
# Run by udhcpc in a lab guest. It applies the lease and records it in $LEASE; it never touches /etc.
case "$1" in
deconfig)
    ip -4 address flush dev "$interface"
    rm -f "$LEASE"
    ;;
bound | renew)
    [ -z "$mtu" ] || ip link set dev "$interface" mtu "$mtu"
    ip address replace "$ip/$mask" dev "$interface"
    if [ -n "$staticroutes" ]; then
        set -- $staticroutes
        while [ $# -ge 2 ]; do
            ip route replace "$1" via "$2" dev "$interface"
            shift 2
        done
    elif [ -n "$router" ]; then
        ip route replace default via "${router%% *}" dev "$interface"
    fi
    for key in ip mask router dns domain search mtu staticroutes lease serverid bootfile tftp; do
        printf '%s=%s\n' "$key" "$(printenv "$key")"
    done >"$LEASE.new"
    mv "$LEASE.new" "$LEASE"
    ;;
esac
