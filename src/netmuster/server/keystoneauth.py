"""A keystoneauth session from a section of the settings, for calls to other OpenStack services."""

import logging
from typing import Any

import keystoneauth1.exceptions
from keystoneauth1 import loading
from keystoneauth1.session import Session

from netmuster.model.errors import NetmusterError
from netmuster.model.settings import ServiceAccount

log = logging.getLogger(__name__)


def open_session(account: ServiceAccount, origin: str) -> Session:
    """It makes no call yet. `origin` names the section's auth_type, for errors."""
    given = account.model_extra or {}
    try:
        loader: loading.BaseLoader[Any] = loading.get_plugin_loader(account.auth_type or "password")
        auth = loader.load_from_options(**{it.dest: given[it.dest] for it in loader.get_options() if it.dest in given})
    except keystoneauth1.exceptions.ClientException as error:
        raise NetmusterError(f"{origin} cannot be used: {error}") from None
    for key in sorted(given.keys() - {option.dest for option in loader.get_options()}):
        log.warning("%s takes no %s, which is ignored.", origin, key)
    certificate = (account.certfile, account.keyfile) if account.certfile and account.keyfile else account.certfile
    verify = False if account.insecure else account.cafile or True
    return Session(auth, verify=verify, cert=certificate, timeout=account.timeout)
