import pytest

from netmuster.agent.overlay import keyring
from netmuster.agent.overlay.paths import Mesh, Peer
from netmuster.model.tunnel_setup import CLEAR, TunnelSetup


@pytest.mark.parametrize(
    ("fleet", "own", "peers", "proven", "has_left_clear", "path"),
    [
        ([1], [1], [1], [], False, 1),  # The first packet begins the handshake.
        ([1], [1], [], [], False, None),
        ([1], [], [1], [], False, None),
        ([1], [1], [CLEAR], [], False, None),  # A word from before the conversion ended.
        ([1, CLEAR], [1], [1, CLEAR], [], False, CLEAR),
        ([1, CLEAR], [1], [1, CLEAR], [1], False, 1),
        ([1, CLEAR], [], [1, CLEAR], [], False, CLEAR),
        ([1, CLEAR], [], [1, CLEAR], [], True, None),  # The device has gone.
        ([1, CLEAR], [1], [1, CLEAR], [], True, 1),
        ([1, CLEAR], [1], [], [], False, None),  # It has joined since.
        ([2, 1], [2, 1], [2, 1], [1], True, 1),
        ([2, 1], [2, 1], [2, 1], [1, 2], True, 2),
        ([2, 1], [2, 1], [1], [], True, 1),
        ([CLEAR, 1], [1], [1], [1], True, 1),  # It still drops the clear.
        ([CLEAR, 1], [1], [1, CLEAR], [1], True, CLEAR),
        ([CLEAR, 1], [1], [], [], False, CLEAR),
    ],
)
def test_the_path_to_a_peer(fleet, own, peers, proven, has_left_clear, path):
    mesh = Mesh("host", "192.0.2.1", TunnelSetup("", goal=fleet[0], earlier=tuple(fleet[1:])), CLEAR in fleet, {})

    assert mesh.path_to(Peer("192.0.2.2", dict.fromkeys(peers, "")), [CLEAR, *own], proven, has_left_clear) == path


def test_a_key_lasts_as_long_as_its_path_and_its_host(tmp_path):
    first = keyring.private_keys(tmp_path, "host", [1], [1])
    both = keyring.private_keys(tmp_path, "host", [2, 1], [2, 1])
    assert both[1] == first[1] != both[2]
    assert (tmp_path / keyring.FILE).stat().st_mode & 0o777 == 0o600

    assert keyring.private_keys(tmp_path, "host", [2], [2]) == {2: both[2]}
    assert both[1] not in (tmp_path / keyring.FILE).read_text()
    assert keyring.private_keys(tmp_path, "another", [2], [2]) != {2: both[2]}
