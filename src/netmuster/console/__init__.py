"""The web pages. They know only what the API tells the person who is logged in."""
