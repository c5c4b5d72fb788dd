"""Real handshakes with the server's TLS context, in memory."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count, pairwise

import pytest

from netmuster.agent.runtime.identity import Contact
from netmuster.client.waiting import wait_for
from netmuster.model.errors import NetmusterError
from netmuster.model.settings import Ssl
from netmuster.server.fleet.authority import MOST_BRIDGES
from netmuster.server.transport import tls
from netmuster.server.transport.certificates import Certificates
from tests.support import handshakes

NAME = "server.test"


def shown(certificates, trusting=None):
    """By default, to a client with a new join token."""
    serial = handshakes.shown(certificates.context, trusting or certificates.pinned(certificates.authorities), NAME)
    assert serial
    return serial


def test_the_generated_certificate_renews(tmp_path):
    now = [0]
    certificates = Certificates(Ssl(), tls.Authorities(tls.new_authority()), [NAME], tmp_path, lambda: now[0])
    first = shown(certificates)

    for days, is_same in ((29, True), (31, False)):
        now[0] = days * 86400
        certificates.refresh()

        assert (shown(certificates) == first) == is_same


@pytest.mark.slow
def test_no_handshake_fails_while_the_certificate_is_replaced(tmp_path):
    months = count(step=31 * 86400)
    certificates = Certificates(Ssl(), tls.Authorities(tls.new_authority()), [NAME], tmp_path, lambda: next(months))
    serials = {shown(certificates)}

    with ThreadPoolExecutor(1) as thread:
        renewals = thread.submit(lambda: [certificates.refresh() for _ in range(100)])
        while not renewals.done():
            serials.add(shown(certificates))

    assert len(renewals.result()) == 100
    assert len(serials | {shown(certificates)}) > 1


def test_a_host_that_has_missed_any_number_of_rotations_believes_the_server(tmp_path):
    *former, signing, following = (tls.new_authority() for _ in range(MOST_BRIDGES + 2))
    bridges = tuple(tls.bridge(*pair) for pair in pairwise([*former, signing]))[::-1]

    certificates = Certificates(Ssl(), tls.Authorities(signing, following, bridges), [NAME], tmp_path, lambda: 0)

    assert len({shown(certificates, tls.certificate_of(each)) for each in (*former, signing, following)}) == 1
    assert not handshakes.shown(certificates.context, tls.certificate_of(tls.new_authority()), NAME)


def test_an_operator_s_certificate_is_served_and_read_again(tmp_path):
    own, settings = tls.new_authority(), Ssl(ca_file=tmp_path / "own-ca.pem", cert_file=tmp_path / "own.pem")
    settings.ca_file.write_text(tls.certificate_of(own))
    settings.cert_file.write_bytes(tls.new_server_certificate(own, [NAME]))
    certificates = Certificates(settings, tls.Authorities(tls.new_authority()), [], tmp_path, lambda: 0)
    first = shown(certificates)

    settings.cert_file.write_text("half written")
    with pytest.raises(NetmusterError, match=r"own\.pem"):
        certificates.refresh()
    settings.cert_file.write_bytes(tls.new_server_certificate(tls.new_authority(), [NAME]))
    with pytest.raises(NetmusterError, match="verify failed"):
        certificates.refresh()
    assert shown(certificates, tls.certificate_of(own)) == first

    settings.cert_file.write_bytes(tls.new_server_certificate(own, [NAME]))
    certificates.refresh()
    assert shown(certificates, certificates.trust) != first

    second, rotated = shown(certificates), tls.Authorities(tls.new_authority())
    certificates.refresh(rotated)
    assert certificates.ca_file.read_text() == tls.certificate_of(rotated.signing) + tls.certificate_of(own)
    assert (shown(certificates), certificates.asked_for(rotated, ())) == (second, tls.certificate_of(own))


def test_a_linked_host_learns_the_operator_s_ca_before_it_is_needed(cloud, tmp_path):
    host = cloud.join("a")
    host.simulated.link.contact = Contact((cloud.url,), cloud.server.certificates.trust)
    (ca_file := tmp_path / "own-ca.pem").write_text(own := tls.certificate_of(tls.new_authority()))

    cloud.start(ssl={"ca_file": ca_file})

    wait_for(lambda: own in host.simulated.link.contact.ca, "the host to learn of it")
