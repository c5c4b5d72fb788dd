# web calls app at one address, which shares the calls among those of app's guests that answer.

locals {
  app_guests = toset([for guest, tier in local.guests : guest if tier == "app"])
}

resource "openstack_lb_loadbalancer_v2" "app" {
  name               = local.tiers.app.name
  vip_subnet_id      = openstack_networking_subnet_v2.tier["app"].id
  security_group_ids = [openstack_networking_secgroup_v2.balancer.id]
}

resource "openstack_lb_listener_v2" "app" {
  name            = local.tiers.app.name
  loadbalancer_id = openstack_lb_loadbalancer_v2.app.id
  protocol        = "HTTP"
  protocol_port   = var.tcp_ports.app
  insert_headers  = { X-Forwarded-For = "true" }
}

resource "openstack_lb_pool_v2" "app" {
  name        = local.tiers.app.name
  listener_id = openstack_lb_listener_v2.app.id
  protocol    = "HTTP"
  lb_method   = "ROUND_ROBIN"
}

resource "openstack_lb_member_v2" "app" {
  for_each = local.app_guests

  name          = each.key
  pool_id       = openstack_lb_pool_v2.app.id
  subnet_id     = openstack_networking_subnet_v2.tier["app"].id
  address       = openstack_networking_port_v2.guest[each.key].all_fixed_ips[0]
  protocol_port = var.tcp_ports.app
}

resource "openstack_lb_monitor_v2" "app" {
  name        = local.tiers.app.name
  pool_id     = openstack_lb_pool_v2.app.id
  type        = "HTTP"
  url_path    = var.health_path
  delay       = 2
  timeout     = 1
  max_retries = 2
}

# Only web may call the load balancer, and app lets it in.
resource "openstack_networking_secgroup_v2" "balancer" {
  name        = "${var.name}-balancer"
  description = "The load balancer of ${var.name}"
  tags        = local.tiers.app.tags
}

resource "openstack_networking_secgroup_rule_v2" "balanced" {
  for_each = {
    "web calls the load balancer" = [openstack_networking_secgroup_v2.tier["web"].id, openstack_networking_secgroup_v2.balancer.id]
    "The load balancer calls app" = [openstack_networking_secgroup_v2.balancer.id, openstack_networking_secgroup_v2.tier["app"].id]
  }

  description       = each.key
  remote_group_id   = each.value[0]
  security_group_id = each.value[1]
  direction         = "ingress"
  ethertype         = "IPv4"
  protocol          = "tcp"
  port_range_min    = var.tcp_ports.app
  port_range_max    = var.tcp_ports.app
}
