"""What real servers and gateways send when a call is cut. See docs/servers.md."""
