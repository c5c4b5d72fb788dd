"""A keystoneauth session from a section of the settings, for calls to other OpenStack services."""

import logging
from collections.abc import Set
from typing import Any

import keystoneauth1.exceptions
from keystoneauth1 import loading
from keystoneauth1.session import Session

from netmuster.model.errors import NetmusterError
from netmuster.model.proxies import keep_loopback_direct
from netmuster.model.settings import ServiceAccount
from netmuster.model.settings_slips import meant_key

log = logging.getLogger(__name__)


def open_session(account: ServiceAccount, origin: str) -> Session:
    """A keystoneauth session for another OpenStack service. It makes no call yet, but raises for bad settings.

    `origin` begins each error: pass `settings.origin(SECTION, "auth_type")`.
    """
    given = account.model_extra or {}
    try:
        loader: loading.BaseLoader[Any] = loading.get_plugin_loader(account.auth_type or "password")
        _check_keys(given.keys(), {option.dest for option in loader.get_options()}, origin)
        auth = loader.load_from_options(**{it.dest: given[it.dest] for it in loader.get_options() if it.dest in given})
    except keystoneauth1.exceptions.ClientException as error:
        raise NetmusterError(f"{origin} cannot be used: {error}") from None
    certificate = (account.certfile, account.keyfile) if account.certfile and account.keyfile else account.certfile
    verify = False if account.insecure else account.cafile or True
    session = Session(auth, verify=verify, cert=certificate, timeout=account.timeout)
    keep_loopback_direct(session.session)
    return session


def _check_keys(given: Set[str], options: Set[str], origin: str) -> None:
    for key in sorted(given - options):
        if meant := meant_key(key, options):
            raise NetmusterError(f"{origin} takes no {key}. Write {meant}, or remove the line.")
        # A lone word may be the rest of a password that was broken over two lines.
        log.warning("%s ignores %s.", origin, key if "_" in key else "a key that it does not take")
