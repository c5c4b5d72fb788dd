output "floating_ips" {
  description = "Where clients call each web guest."
  value       = { for guest, ip in openstack_networking_floatingip_v2.web : guest => ip.address }
}

output "app_address" {
  description = "Where web calls app: the load balancer's VIP."
  value       = openstack_lb_loadbalancer_v2.app.vip_address
}

output "ports" {
  description = "Each guest's port, to plug it into."
  value = {
    for guest, port in openstack_networking_port_v2.guest : guest => {
      id          = port.id
      mac_address = port.mac_address
      ip_address  = port.all_fixed_ips[0]
    }
  }
}

output "security_group_ids" {
  description = "Each tier's group, for rules of your own."
  value       = { for tier, group in openstack_networking_secgroup_v2.tier : tier => group.id }
}
