# A network for each tier, all on one router. So it is the groups, and not the routes, that keep the tiers apart.

locals {
  tiers = {
    for index, tier in ["web", "app", "db"] : tier => {
      name = "${var.name}-${tier}"
      cidr = cidrsubnet(var.cidr, 2, index)
      tags = setunion(var.tags, [var.name, "tier:${tier}"])
    }
  }
}

data "openstack_networking_network_v2" "external" {
  name     = var.external_network
  external = true
}

resource "openstack_networking_router_v2" "this" {
  name                = var.name
  external_network_id = data.openstack_networking_network_v2.external.id
  tags                = setunion(var.tags, [var.name])
}

resource "openstack_networking_network_v2" "tier" {
  for_each = local.tiers

  name = each.value.name
  tags = each.value.tags
}

resource "openstack_networking_subnet_v2" "tier" {
  for_each = local.tiers

  name            = each.value.name
  network_id      = openstack_networking_network_v2.tier[each.key].id
  cidr            = each.value.cidr
  dns_nameservers = var.dns_nameservers
  tags            = each.value.tags
}

resource "openstack_networking_router_interface_v2" "tier" {
  for_each = local.tiers

  router_id = openstack_networking_router_v2.this.id
  subnet_id = openstack_networking_subnet_v2.tier[each.key].id
}
