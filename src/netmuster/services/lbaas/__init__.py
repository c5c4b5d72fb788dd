"""Load balancers on haproxy: the hosts' side for both APIs, and the server's side of LBaaS v1."""
