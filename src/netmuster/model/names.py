"""How ids appear in the names of devices."""


def stem(id: str) -> str:
    """As much of an id as fits after a prefix in a device's 15 characters. Nova and libvirt use the same 11."""
    return id[:11]
