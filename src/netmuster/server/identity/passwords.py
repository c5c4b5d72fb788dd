"""Password hashes: salted scrypt, with the parameters stored beside each hash."""

import hashlib
import hmac
import secrets

_COST = (2**14, 8, 1)


def hash_password(password: str) -> str:
    salt = secrets.token_hex(16)
    return "$".join(["scrypt", *map(str, _COST), salt, _digest(password, salt, *_COST)])


def matches(password: str, stored: str | None) -> bool:
    if stored is None:
        hash_password(password)  # Take as long as for a real user, so that timing does not tell who exists.
        return False
    _, n, r, p, salt, digest = stored.split("$")
    return hmac.compare_digest(digest, _digest(password, salt, int(n), int(r), int(p)))


def _digest(password: str, salt: str, n: int, r: int, p: int) -> str:
    return hashlib.scrypt(password.encode(), salt=salt.encode(), n=n, r=r, p=p, dklen=32).hex()
