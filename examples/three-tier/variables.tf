variable "name" {
  description = "Begins the name of everything, and is a tag on it."
  type        = string
  default     = "shop"
}

variable "external_network" {
  description = "The name of the network that gives the router its gateway, and web its floating IPs."
  type        = string
  default     = "public"
}

variable "cidr" {
  description = "The private IPv4 range. Each tier's subnet is a quarter of it."
  type        = string
  default     = "10.20.0.0/22"

  validation {
    condition     = can(cidrnetmask(var.cidr)) && can(cidrsubnet(var.cidr, 5, 0))
    error_message = "Give an IPv4 range of /27 or larger, such as 10.20.0.0/22."
  }
}

variable "guests" {
  description = "How many guests each tier has. Each gets a port."
  type        = object({ web = optional(number, 1), app = optional(number, 2), db = optional(number, 1) })
  default     = {}
}

variable "tcp_ports" {
  description = "The TCP port that each tier serves on."
  type        = object({ web = optional(number, 443), app = optional(number, 8080), db = optional(number, 5432) })
  default     = {}
}

variable "health_path" {
  description = "What the load balancer asks each of app's guests for. One that does not answer 200 gets no calls."
  type        = string
  default     = "/health"
}

variable "client_cidrs" {
  description = "The IPv4 ranges that may call web."
  type        = set(string)
  default     = ["0.0.0.0/0"]
}

variable "dns_nameservers" {
  description = "The name servers that DHCP gives to guests, in place of the cloud's own."
  type        = list(string)
  default     = []
}

variable "tags" {
  description = "More tags for everything."
  type        = set(string)
  default     = []
}
