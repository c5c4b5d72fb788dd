"""Hosts are told of each history that the database has lost, so that they can silence whoever still serves from it."""

import shutil

from netmuster.client.waiting import wait_for
from netmuster.model.wanted import Generation, Port
from netmuster.server.fleet import generations
from netmuster.server.store import journal
from tests.support.cloud import Cloud


def generation_of(host):
    return host.simulated.host.wanted.revision.generation


def test_a_database_that_is_put_back_as_a_plain_file_ends_its_generation(tmp_path, request):
    cloud = Cloud(tmp_path / "server")
    request.addfinalizer(cloud.close)
    host = cloud.start().join("a")
    lost = generation_of(host)
    cloud.stop()
    shutil.copytree(cloud.folder, tmp_path / "snapshot")
    network = cloud.start().admin.create("networks")
    cloud.admin.expect(201, "POST", "/ports", {"ports": [{"network_id": network["id"], "binding:host_id": "a"}] * 50})
    cloud.settle()
    assert (generation_of(host), host.wanted(Generation)) == (lost, {})

    cloud.stop()
    shutil.rmtree(cloud.folder)
    shutil.copytree(tmp_path / "snapshot", cloud.folder)
    cloud.start()

    wait_for(lambda: generation_of(host) != lost and lost in host.wanted(Generation), "a new generation")
    cloud.advance(31 * 86400)
    cloud.call(cloud.server.database.write(generations.review))
    wait_for(lambda: not host.wanted(Generation), "the lost one to be forgotten")


def test_a_restore_brings_back_no_token_that_may_have_been_claimed_since(cloud):
    hosts = [cloud.join(name, roles="l3") for name in ("a", "b")]
    (router,) = cloud.routers(1)
    cloud.await_calm()
    places = cloud.assignments(router)

    def stays():
        return [port for host in hosts for port in host.wanted(Port).values()]

    def restore(tx):
        journal.renew(tx, journal.head(tx).generation)
        generations.review(tx)

    earlier = {port.token for port in stays()}
    cloud.call(cloud.server.database.write(generations.review))
    cloud.settle()
    assert {port.token for port in stays()} == earlier

    cloud.call(cloud.server.database.write(restore))

    wait_for(lambda: len({port.token for port in stays()} - earlier) == 2, "the owner's and the standby's new tokens")
    wait_for(lambda: not any(port.claims for port in stays()), "the owner to confirm that its old one has gone")
    cloud.await_calm()
    assert cloud.assignments(router) == places
