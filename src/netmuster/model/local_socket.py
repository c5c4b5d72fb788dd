"""The agent's socket for root. It imports nothing, since each start of `netmuster-cni` waits for it."""

PATH = "/run/netmuster/agent.sock"
CNI, COMMAND = b"n", b"c"  # A request's first byte.
# A CNI request has their values, each ended by a NUL, and then the configuration. A reply begins with the exit status.
CNI_VARIABLES = ("CNI_COMMAND", "CNI_CONTAINERID", "CNI_NETNS", "CNI_IFNAME", "CNI_ARGS")
CNI_VERSIONS = ("0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0")
