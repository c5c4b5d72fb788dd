# Each tier lets in only the one before it, on one TCP port. All keep the rules of a new group, which let everything out.

resource "openstack_networking_secgroup_v2" "tier" {
  for_each = local.tiers

  name        = each.value.name
  description = "The ${each.key} tier of ${var.name}"
  tags        = each.value.tags
}

resource "openstack_networking_secgroup_rule_v2" "from_clients" {
  for_each = var.client_cidrs

  description       = "Clients call web"
  security_group_id = openstack_networking_secgroup_v2.tier["web"].id
  direction         = "ingress"
  ethertype         = "IPv4"
  protocol          = "tcp"
  port_range_min    = var.tcp_ports.web
  port_range_max    = var.tcp_ports.web
  remote_ip_prefix  = each.value
}

# These name the caller's group and not its addresses, so a new guest needs no new rule.
resource "openstack_networking_secgroup_rule_v2" "from_tier" {
  for_each = { app = "web", db = "app" }

  description       = "${each.value} calls ${each.key}"
  security_group_id = openstack_networking_secgroup_v2.tier[each.key].id
  direction         = "ingress"
  ethertype         = "IPv4"
  protocol          = "tcp"
  port_range_min    = var.tcp_ports[each.key]
  port_range_max    = var.tcp_ports[each.key]
  remote_group_id   = openstack_networking_secgroup_v2.tier[each.value].id
}
