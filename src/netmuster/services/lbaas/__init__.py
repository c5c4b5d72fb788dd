"""Load balancers: LBaaS v1 on haproxy."""
