"""Leads guests to a metadata service, such as Nova's, and vouches for who they are."""
