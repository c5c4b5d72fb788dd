"""What a sentence calls a type of resource."""

from netmuster.extensions.server.transaction import Transaction


def noun(tx: Transaction, resource: str) -> str:
    """It has no collection if it is only a table, or its plugin is switched off."""
    collection = tx.registry.collections.get(resource)
    return collection.in_words if collection else resource.replace("_", " ")


def opening_noun(tx: Transaction, resource: str) -> str:
    words = noun(tx, resource)
    return words[0].upper() + words[1:]
