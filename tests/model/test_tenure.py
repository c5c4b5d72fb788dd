import itertools
import random

from netmuster.model.tenure import Tenure


def test_whoever_could_serve_a_port_can_silence_all_before_it_and_be_silenced_by_none_of_them():
    new_token, hosts = map(str, itertools.count()).__next__, ("a", "b", "c", None)
    for seed in range(300):
        chance, tenure, could_silence = random.Random(seed), Tenure(), {}  # By the token of each that could serve.
        for _ in range(12):
            host = chance.choice(hosts)
            steps = (
                tenure.handed_to(host, new_token),
                tenure.backed_by(host, new_token, has_grant=chance.random() < 0.8),
                tenure.renewed(new_token, host),
            )
            tenure = chance.choice(steps)
            if not tenure.owner:
                continue
            claims, owner = {it.token for it in tenure.claims}, tenure.owner.token
            standby = tenure.standby.token if tenure.standby and tenure.has_grant else None
            for token, held in ((owner, claims), *([(standby, claims | {owner})] if standby else [])):
                could_silence.setdefault(token, held)
            earlier = could_silence.keys() - {owner, standby}

            assert earlier <= claims
            assert all(could_silence[token].isdisjoint((owner, standby)) for token in earlier)
