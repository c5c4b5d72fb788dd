# A port for each guest, and a floating IP for each of web's.

locals {
  # Each guest's tier, as { web1 = "web", app1 = "app", ... }.
  guests     = merge([for tier, count in var.guests : { for index in range(count) : "${tier}${index + 1}" => tier }]...)
  web_guests = toset([for guest, tier in local.guests : guest if tier == "web"])
}

resource "openstack_networking_port_v2" "guest" {
  for_each = local.guests

  name               = "${var.name}-${each.key}"
  network_id         = openstack_networking_network_v2.tier[each.value].id
  security_group_ids = [openstack_networking_secgroup_v2.tier[each.value].id]
  tags               = local.tiers[each.value].tags

  fixed_ip {
    subnet_id = openstack_networking_subnet_v2.tier[each.value].id
  }
}

resource "openstack_networking_floatingip_v2" "web" {
  for_each = local.web_guests

  description = "${var.name}-${each.key}"
  pool        = data.openstack_networking_network_v2.external.name
  tags        = local.tiers.web.tags
}

# Apart from the address, which so outlives a port that is replaced.
resource "openstack_networking_floatingip_associate_v2" "web" {
  for_each = local.web_guests

  floating_ip = openstack_networking_floatingip_v2.web[each.key].address
  port_id     = openstack_networking_port_v2.guest[each.key].id

  # A floating IP needs a router between its network and the port's.
  depends_on = [openstack_networking_router_interface_v2.tier]
}
