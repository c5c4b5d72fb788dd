"""The LBaaS API, and the scheduling of pools."""
