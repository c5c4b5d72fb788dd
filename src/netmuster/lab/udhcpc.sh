#!/bin/sh
# Run by udhcpc in a lab guest. It applies the lease and records it in $LEASE and $RESOLVERS; it never touches /etc.

# A next hop is on the link even if no route says so, as when the client did not ask for routes.
route_via() {
    ip route replace "$1" via "$2" dev "$interface" 2>/dev/null ||
        ip route replace "$1" via "$2" dev "$interface" onlink
}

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
            if [ "$2" = 0.0.0.0 ]; then
                ip route replace "$1" dev "$interface" scope link
            else
                route_via "$1" "$2"
            fi
            shift 2
        done
    elif [ -n "$router" ]; then
        route_via default "${router%% *}"
    fi
    {
        [ -z "${search:-$domain}" ] || echo "search ${search:-$domain}"
        for server in $dns; do echo "nameserver $server"; done
    } >"${RESOLVERS:-/dev/null}"
    for key in ip mask router hostname dns domain search mtu staticroutes lease serverid bootfile tftp; do
        printf '%s=%s\n' "$key" "$(printenv "$key")"
    done >"$LEASE.new"
    mv "$LEASE.new" "$LEASE"
    ;;
esac
