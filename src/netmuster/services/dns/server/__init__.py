"""Names in the API, and what hosts are told of them."""
