from netmuster.model.link import ProbeReport
from netmuster.scheduler.verdicts import RELINKING_SECONDS, Judge, MemberState

WITNESS = ProbeReport(heard=("standby", "other"), lost=("owner",))


def fleet(*alive):
    names = ("owner", "standby", "one", "two", "other")
    return [MemberState(it, it, it in alive, probes=WITNESS if it in ("one", "two") else ProbeReport()) for it in names]


def test_after_a_cut_the_verdict_waits_a_while_for_a_host_that_is_up_and_has_yet_to_link():
    for back, seconds in (("standby", 2), (None, RELINKING_SECONDS + 1)):
        judge, most = Judge(30), ("one", "two", "other")
        assert judge.rule(fleet(), 0, 100).brake

        for now in (101, 101.5):
            ruling = judge.rule(fleet(*most), 0, now)
            assert (ruling.brake, ruling.verdicts["owner"].failure, ruling.is_interim) == (None, None, True)

        assert judge.rule(fleet(*most, back), 0, 100 + seconds).verdicts["owner"].failure


def test_of_two_hosts_one_s_word_is_enough_though_the_server_never_saw_the_other_alive():
    members = [
        MemberState("owner", "owner", False),
        MemberState("standby", "standby", True, probes=ProbeReport(lost=("owner",))),
    ]
    judge = Judge(30)
    assert judge.rule(members, 1, 100).brake

    assert judge.rule(members, 0, 108).verdicts["owner"].failure == "it stopped answering its peers"
    assert Judge(30).rule([*members, MemberState("third", "third", False)], 0, 108).verdicts["owner"].failure is None
