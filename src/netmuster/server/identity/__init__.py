"""The part of Keystone v3 that the OpenStack clients need."""
