"""Lives with the packet filters of other programs, such as Docker and ufw: reads them, and gets guests past them."""
