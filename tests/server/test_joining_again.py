"""A unit gives its join token at every start."""

import asyncio

import pytest

from netmuster.agent.runtime import identity
from netmuster.agent.runtime.identity import Contact
from netmuster.agent.runtime.link import Rejected
from netmuster.model.join_token import JoinToken, fingerprint
from netmuster.server.transport import tls


def test_a_token_does_not_readmit_a_host_that_was_retired_in_its_time(cloud):
    """Whatever the host remembers."""
    token, unused = (cloud.admin.create("join_tokens", admit=True, uses=3)["token"] for _ in range(2))
    host = cloud.new_host("a", token=token).start()
    host.die()
    cloud.admin.delete("hosts", host.id)

    with pytest.raises(Rejected, match="was retired") as refusal:
        cloud.new_host("a", token=token, identity=host.identity).start()

    assert refusal.value.is_retired
    assert cloud.admin.get("/hosts") == []
    assert cloud.new_host("b", token=token).start().is_running
    assert cloud.new_host("a", token=unused, identity=host.identity).start().is_running


def test_a_host_shows_a_token_until_it_is_welcomed_and_keeps_what_it_has_learnt(tmp_path):
    first, second = (tls.certificate_of(tls.new_authority()) for _ in range(2))
    path, url = tmp_path / "server.json", "https://127.0.0.1:1"
    old, new = JoinToken((url,), fingerprint(first), "old"), JoinToken((url,), fingerprint(second), "new")

    def way_in(token):
        async def in_time():
            async with asyncio.timeout(30):
                return await identity.way_in(path, token)

        return asyncio.run(in_time())

    identity.save(path, {"servers": [url], "ca": first + second, "others": ["https://127.0.0.1:2"]})
    contact, secret = way_in(old)
    assert (contact.ca, contact.others, secret) == (first + second, ("https://127.0.0.1:2",), "old")
    assert way_in(old) == (contact, "old")

    identity.save(path, welcomed := Contact((url,), second, used_tokens=contact.used_tokens))
    assert way_in(old) == (welcomed, None)
    contact, secret = way_in(new)
    assert secret == "new"
    identity.save(path, contact)
    assert way_in(old) == way_in(new) == (contact, None)
    assert b'"old"' not in path.read_bytes()
