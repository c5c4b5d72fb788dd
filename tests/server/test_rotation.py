"""The CA, the key that signs tokens, and hosts' keys are each replaced, and the old one is worthless afterwards."""

import json
import shutil
import ssl
from contextlib import closing

import pytest
from cryptography.exceptions import InvalidSignature
from msgspec.structs import replace

from netmuster.agent.runtime.identity import Identity
from netmuster.agent.runtime.link import Rejected
from netmuster.client.waiting import wait_for
from netmuster.model import link
from netmuster.model.join_token import JoinToken, fingerprint
from netmuster.model.settings import Settings
from netmuster.server.app import offline
from netmuster.server.app.plugins import installed_plugins
from netmuster.server.identity import tokens
from netmuster.server.store import engines, tables
from netmuster.server.transport import tls
from tests.support.cloud import Cloud, run_program
from tests.support.handshakes import shown
from tests.support.http import Caller
from tests.support.raw_link import raw_link
from tests.support.rotating import await_new_key, await_trust, believes, ca_file, keyring, on_record, rotate

pytestmark = pytest.mark.slow
DAY = 86400


def warnings(cloud):
    return " ".join(cloud.status()["warnings"])


def refusal(cloud, name, **options):
    with pytest.raises(Rejected) as refused:
        cloud.new_host(name, **options).start()
    return refused.value


def works(caller):
    return caller.request("GET", "/networks").ok


def is_taken_in_by(authority, host, tmp_path):
    """Whether the host would believe a server whose certificate that CA has signed."""
    (file := tmp_path / "other.pem").write_bytes(tls.new_server_certificate(authority, ["localhost"]))
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(file)
    return shown(context, host.simulated.link.contact.ca) is not None


def test_a_planned_ca_takes_over_once_nothing_needs_the_old(cloud, tmp_path):
    cloud.start(token={"expiration": 100 * DAY})
    host, old_key, old = cloud.join("a"), keyring(cloud).authority, ca_file(cloud)
    early = cloud.admin.create("join_tokens", ttl=30 * DAY)

    begun = rotate(cloud, "ca")["ca"]

    new = (both := ca_file(cloud)).removeprefix(old)
    assert (begun["ca_file"], begun["next"]) == (both, fingerprint(new))
    assert rotate(cloud, "ca")["ca"]["next"] == begun["next"], "as after a lost reply"
    await_trust(host, both)
    assert all(believes(cloud, each) for each in (old, both, new))
    late = cloud.admin.create("join_tokens", ttl=30 * DAY)["token"]
    assert JoinToken.parse(late).ca_fingerprint == begun["next"]
    for query, expected in (("", old), *((f"?fingerprint={fingerprint(it)}", it) for it in (old, new))):
        assert cloud.anonymous.request("GET", f"^/ca.pem{query}").text == expected
    assert "The CA is being rotated: clients have until" in warnings(cloud)

    cloud.start(token={"expiration": 100 * DAY}).advance(7 * DAY + 1)
    (obstacle,) = cloud.admin.get("/keys")["ca"]["waiting_for"]
    assert early["id"][:8] in obstacle
    assert is_taken_in_by(old_key, host, tmp_path)
    cloud.admin.delete("join_tokens", early["id"])

    await_trust(host, new)
    assert not is_taken_in_by(old_key, host, tmp_path)
    wait_for(lambda: not believes(cloud, old), "the bridge to go")
    assert (ca_file(cloud), believes(cloud, new), believes(cloud, both)) == (new, True, True)
    assert old_key not in b"".join(row["value"] for row in cloud.rows(tables.secrets))
    assert "CA" not in warnings(cloud)
    assert cloud.new_host("b", token=late).start().is_running
    assert any("has taken over" in each for each in cloud.events("rotation"))


def test_a_leaked_ca_ends_now_and_a_host_that_was_off_finds_its_way(cloud, tmp_path):
    here, away, old = cloud.join("here"), cloud.join("away"), ca_file(cloud)
    token, scraper = (cloud.admin.create("join_tokens", purpose=it) for it in ("join", "metrics"))
    await_trust(away, old)
    away.die()
    rotate(cloud, "ca")
    leaked = keyring(cloud).authorities.trusted

    for _ in range(2):
        new = rotate(cloud, "ca", now=True)["ca"]["ca_file"]

    await_trust(here, new)
    assert not any(is_taken_in_by(each, here, tmp_path) for each in leaked)
    assert "has been replaced" in str(refusal(cloud, "late", token=token["token"]))
    assert [cloud.admin.get(f"/join_tokens/{it['id']}")["state"] for it in (token, scraper)] == ["outdated", "valid"]
    wait_for(lambda: "trust a former CA until they next link: away." in warnings(cloud), "the warning")

    cloud.stop()
    (cloud.folder / "database.json").unlink()  # Only ca.pem tells the folder whose it is.
    assert believes(cloud.start().start(), away.simulated.link.contact.ca)
    await_trust(away.start(), new)
    wait_for(lambda: not believes(cloud, old), "the bridge to go")
    assert "CA" not in warnings(cloud)


def test_a_host_of_the_last_release_holds_up_what_it_cannot_follow(cloud):
    host = cloud.new_host("old", token=cloud.admin.create("join_tokens")["token"])
    with raw_link(cloud, host) as old:
        first = old.receive().trust
        rotate(cloud, "host", host)
        assert "upgraded (old)" in rotate(cloud, "ca", grace=0)["ca"]["waiting_for"][0]
        new = rotate(cloud, "ca", now=True)["ca"]["ca_file"]

        while getattr(message := old.receive(), "trust", None) != new:
            assert isinstance(message, link.Welcome | link.Snapshot)

    assert believes(cloud, first)
    assert "Upgrade them: old." in warnings(cloud)
    assert "an agent of this release: old." in warnings(cloud)
    assert await_new_key(cloud, host.start()) != host.identity


def test_tokens_outlive_their_key_by_their_own_life_or_not_at_all(cloud):
    before, old_key = cloud.member, keyring(cloud).token_key
    claims = before.token.split("_")[:-1]
    claims[3] += "0"  # Its expiry, as whoever has the old key could set it.
    (user,) = (row for row in cloud.rows(tables.users) if row["id"] == claims[0])
    lasting = Caller(cloud.url, "_".join([*claims, tokens._sign(old_key, "_".join(claims), user)]))

    for _ in range(2):
        rotate(cloud, "token_key")

    scope = {"project": {"id": before.project_id}}
    body = {"auth": {"identity": {"methods": ["token"], "token": {"id": lasting.token}}, "scope": scope}}
    traded = Caller(cloud.url, cloud.anonymous.request("POST", "/v3/auth/tokens", body).headers["X-Subject-Token"])
    cloud.start().advance(3000)
    after = cloud.admin = cloud.log_in("netmuster")
    assert all(map(works, (before, lasting, traded, after)))
    assert "The key that signs tokens is being rotated" in warnings(cloud)

    cloud.advance(601)
    assert [works(each) for each in (before, lasting, traded, after)] == [False, False, False, True]
    assert "tokens" not in warnings(cloud)
    wait_for(lambda: not keyring(cloud).former_token_keys, "the old keys to be deleted")

    rotate(cloud, "token_key")
    latest = cloud.admin = cloud.log_in("netmuster")
    assert rotate(cloud, "token_key", now=True)["token_key"]["former_until"] is None
    assert [works(each) for each in (after, latest, cloud.log_in("netmuster"))] == [False, False, True]


def test_a_linked_host_changes_its_key_on_the_same_link(shared_cloud):
    cloud, host = shared_cloud, shared_cloud.join("linked", admit=False)
    old, key = host.identity, host.simulated.link.key

    def signs_with(identity):
        try:
            return not identity.key.public_key().verify(key.sign(b"text"), b"text")
        except InvalidSignature:
            return False

    assert key.successor_of(old.public_key) != old
    assert signs_with(old), "until the server has the new one"
    for _ in range(2):
        rotate(cloud, "host", host)
        new = await_new_key(cloud, host)
        wait_for(lambda new=new: signs_with(new), "the host to hear of it")

    assert len(new.lineage) == 2
    assert [row["connection"] for row in cloud.rows(tables.nsdb_hosts) if row["id"] == host.id] == [1]
    assert len(cloud.admin.get("/events?kind=rotation&host=linked")) == 4
    for identity in (old, old.renewed()):
        assert "another key" in str(refusal(cloud, "linked", identity=identity))


def test_a_key_that_was_stored_but_never_heard_of_is_taken_at_the_next_link(shared_cloud):
    cloud, host = shared_cloud, shared_cloud.join("crashed")
    host.die()
    rotate(cloud, "host", host)
    assert "owe a new key" in warnings(cloud)
    stored = host.identity.renewed()

    cloud.new_host("crashed", identity=stored).start()

    assert on_record(cloud, host) == stored.public_key
    assert "owe a new key" not in warnings(cloud)


def test_a_lineage_counts_only_with_both_signatures_for_that_host(shared_cloud):
    cloud, host = shared_cloud, shared_cloud.join("heirs")
    host.die()
    own, stranger = host.identity.renewed(), replace(Identity.new(), id=host.id).renewed()
    (step,), (other,) = own.lineage, stranger.lineage

    for identity in (
        stranger,
        replace(stranger, lineage=(replace(other, earlier=host.identity.public_key),)),
        replace(own, lineage=(replace(step, signatures=(step.signatures[0], b"")),)),
        replace(replace(host.identity, id=Identity.new().id).renewed(), id=host.id),
    ):
        assert "another key" in str(refusal(cloud, "heirs", identity=identity))
    assert on_record(cloud, host) == host.identity.public_key


def test_a_host_that_cannot_store_a_key_keeps_its_old_and_says_so(shared_cloud, tmp_path, monkeypatch):
    monkeypatch.setattr("netmuster.agent.runtime.link._RENEWAL_RETRY_SECONDS", 0.05)
    cloud, host = shared_cloud, shared_cloud.join("full")
    host.simulated.link.key._path = file = tmp_path / "missing" / "identity.json"

    rotate(cloud, "host", host)

    wait_for(lambda: "cannot store a new key" in str(cloud.admin.get(f"/hosts/{host.id}")["problems"]), "the problem")
    assert host.simulated.link.key.newest == host.identity
    file.parent.mkdir()
    assert await_new_key(cloud, host) == Identity.kept_in(file)
    wait_for(lambda: cloud.admin.get(f"/hosts/{host.id}")["healthy"], "the problem to go")


def test_a_revoked_key_is_replaced_only_with_the_token_made_for_it(shared_cloud):
    cloud, host, other = shared_cloud, shared_cloud.join("robbed"), shared_cloud.join("other")
    membership = cloud.admin.get(f"/hosts/{host.id}")["membership_id"]

    earlier = rotate(cloud, "host", host, now=True)["join_tokens"][host.id]
    made = rotate(cloud, "host", host, other, now=True)["join_tokens"]

    wait_for(lambda: not host.is_running, "its link to be refused")
    assert "keys are revoked" in warnings(cloud)
    renewed = host.identity.renewed()
    for identity, token, reason in (
        (renewed, None, "was revoked"),
        (renewed, cloud.admin.create("join_tokens", admit=True)["token"], "was revoked"),
        (renewed, earlier, "unknown to this server"),
        (renewed, made[other.id], "another host"),
        (host.identity, made[host.id], "Upgrade it"),
    ):
        refused = refusal(cloud, "robbed", identity=identity, token=token)
        assert reason in str(refused)
        assert not refused.is_retired, "so it leaves its work standing"
    assert "another host" in str(refusal(cloud, "newcomer", token=made[host.id]))

    cloud.new_host("robbed", identity=renewed, token=made[host.id]).start()
    shown = cloud.admin.get(f"/hosts/{host.id}")
    assert (shown["key_state"], shown["membership_id"]) == ("valid", membership)
    assert "another key" in str(refusal(cloud, "robbed", identity=host.identity.renewed(), token=made[host.id]))


@pytest.mark.parametrize(
    ("status", "asked"),
    [
        (400, {"key": "host"}),
        (400, {"key": "door"}),
        (400, {"key": "ca", "host_ids": [Identity.new().id]}),
        (400, {"key": "ca", "now": True, "grace": 1}),
        (400, {"key": "ca", "grace": -1}),
        (400, {"key": "token_key", "grace": 1}),
        (404, {"key": "host", "host_ids": [Identity.new().id]}),
    ],
)
def test_what_makes_no_sense_is_refused(shared_cloud, status, asked):
    shared_cloud.admin.refused(status, "POST", "/rotations", {"rotation": asked})

    assert keyring(shared_cloud).serial == 0


def test_a_restore_brings_back_no_earlier_key(cloud, tmp_path, new_database):
    plugins, backup, folder = installed_plugins(Settings()), tmp_path / "backup.db", tmp_path / "folder"
    url, host, revoked = cloud.server.database.engine.url, cloud.join("a"), cloud.join("b")
    member, old = cloud.member, ca_file(cloud)
    offline.back_up(url, cloud.folder, backup, plugins)
    rotate(cloud, "host", host)
    rotate(cloud, "host", revoked, now=True)
    renewed, new = await_new_key(cloud, host), rotate(cloud, "ca", now=True)["ca"]["ca_file"]
    rotate(cloud, "token_key", now=True)
    await_trust(host, new)
    host.stop()
    cloud.stop()
    shutil.copytree(cloud.folder, folder, ignore=shutil.ignore_patterns("netmuster.db*"))

    assert not offline.restore(engines.file_url(backup), url, cloud.folder, plugins, True)

    cloud.admin = cloud.start().log_in("netmuster")
    assert (ca_file(cloud), works(member), on_record(cloud, host)) == (new, False, renewed.public_key)
    assert "was revoked" in str(refusal(cloud, "b", identity=revoked.identity))

    # With the database lost, the later keys are too. The restore says so, and a host's own key still counts.
    with closing(Cloud(folder, new_database())) as bare:
        target = engines.parse_url(bare.database) if bare.database else engines.file_url(folder / "netmuster.db")
        assert offline.restore(engines.file_url(backup), target, folder, plugins, False)
        bare.start().new_host("a", identity=renewed).start()
        assert (ca_file(bare), on_record(bare, host)) == (old, renewed.public_key)


def test_the_commands(cloud, tmp_path):
    def run(*arguments, status=0):
        done = run_program("netmuster", *arguments, clouds=cloud.clouds_file)
        assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
        return " ".join((done.stdout + done.stderr).split())

    cloud.join("here", admit=False)
    (away := cloud.join("away", admit=False)).die()

    assert "away will make a new key when it next links" in (said := run("rotate", "host", "--all", status=1))
    assert "here has a new key" in said
    token = run("rotate", "host", "away", "--now").partition("--join ")[2].split()[0]
    assert "either" in run("rotate", "host", status=1)
    assert "No such file" in run("rotate", "ca", "--now", "--save", tmp_path / "none" / "ca.pem", status=1)
    assert "will take over by itself. First, clients have until" in run("rotate", "ca", "--save", tmp_path / "ca.pem")
    assert (tmp_path / "ca.pem").read_text() == ca_file(cloud)
    cloud.new_host("away", identity=away.identity.renewed(), token=token).start()
    assert "rotating token key the first start valid tunnel keys" in run("keys")
    assert "the old one's key is deleted" in run("rotate", "ca", "--grace", "0")
    assert "have ended" in run("rotate", "token-key", "--now")
    shown = json.loads(run("keys", "--format", "json"))
    assert (shown["ca"]["next"], shown["ca"]["hosts_behind"]) == (None, [])
    assert {each["key_state"] for each in shown["hosts"]} == {"valid"}
    assert "The key of here is revoked" in run("rotate", "host", "here", "--revoke")


def test_keystone_s_keys_are_not_ours_to_rotate(shared_cloud, monkeypatch):
    settings = shared_cloud.call(shared_cloud.server.database.read(lambda tx: tx.settings))
    monkeypatch.setitem(vars(settings.default), "auth_strategy", "keystone")

    refused = shared_cloud.admin.refused(409, "POST", "/rotations", {"rotation": {"key": "token_key"}})

    assert "Keystone" in refused["message"]
    assert shared_cloud.admin.get("/keys")["token_key"] is None
