"""A driver for Nova whose guests are namespaces. It plugs with the libvirt driver's code, and waits as that does."""

import os

from nova import conf
from nova.virt import fake
from nova.virt.libvirt.vif import LibvirtGenericVIFDriver

from tests.support import hypervisor

_CONTROL = os.environ["HYPERVISOR"]


class Driver(fake.MediumFakeDriver):
    def plug_vifs(self, instance, network_info):
        for vif in network_info:
            LibvirtGenericVIFDriver().plug(instance, vif)

    def unplug_vifs(self, instance, network_info):
        for vif in network_info:
            LibvirtGenericVIFDriver().unplug(instance, vif)

    def spawn(self, context, instance, *arguments, network_info=(), **more):
        events = [("network-vif-plugged", vif["id"]) for vif in network_info if not vif["active"]]
        with self.virtapi.wait_for_instance_event(instance, events, timeout=conf.CONF.vif_plugging_timeout):
            self._connect(instance, network_info)
        super().spawn(context, instance, *arguments, network_info=network_info, **more)

    def destroy(self, context, instance, network_info, *arguments, **more):
        self._disconnect(instance, network_info or ())
        super().destroy(context, instance, network_info, *arguments, **more)

    def attach_interface(self, context, instance, image_meta, vif):
        self._connect(instance, [vif])

    def detach_interface(self, context, instance, vif):
        self._disconnect(instance, [vif])

    def pre_live_migration(self, context, instance, block_device_info, network_info, disk_info, migrate_data):
        self._connect(instance, network_info, is_incoming=True)
        return migrate_data

    def live_migration(self, context, instance, *arguments, **more):
        for vif in instance.get_network_info():
            hypervisor.resume(_CONTROL, vif["address"], announces=instance.metadata.get("announces") != "no")
        super().live_migration(context, instance, *arguments, **more)

    def post_live_migration_at_source(self, context, instance, network_info):
        self.unplug_vifs(instance, network_info)

    def post_live_migration_at_destination(self, context, instance, network_info, *arguments, **more):
        super().spawn(context, instance, None, None, None, {})

    def _connect(self, instance, network_info, is_incoming=False):
        self.plug_vifs(instance, network_info)
        for vif in network_info:
            mtu = vif["network"].get_meta("mtu")
            hypervisor.attach(_CONTROL, instance.hostname, vif["address"], mtu, vif["devname"], is_incoming)

    def _disconnect(self, instance, network_info):
        for vif in network_info:
            hypervisor.detach(_CONTROL, vif["address"])
        self.unplug_vifs(instance, network_info)
