"""An HTTP client for the API."""
