#!/bin/sh
# Prints a port as an <interface> for libvirt. It needs the credentials of the port's project: interface.sh PORT
set -eu

port=$(openstack port show "${1:?Give a port by its name or id}" --format value -c id -c mac_address -c network_id)
# shellcheck disable=SC2086
set -- $port
mtu=$(openstack network show "$3" --format value -c mtu)

# netmuster knows a port's tap by this name, so libvirt may make and delete it as it likes.
cat <<XML
<interface type='ethernet'>
  <mac address='$2'/>
  <target dev='tap$(printf %.11s "$1")'/>
  <model type='virtio'/>
  <mtu size='$mtu'/>
</interface>
XML
