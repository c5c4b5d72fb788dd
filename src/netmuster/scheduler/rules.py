"""Each rule gives its reason to refuse an agent, or None."""

from collections.abc import Callable, Sequence

from netmuster.model.placement import Candidate, Needs

Rule = Callable[[Candidate, Needs], str | None]


def must_be_member(agent: Candidate, needs: Needs) -> str | None:
    return None if agent.member else "its host is not a member of the overlay"


def must_map_physical_networks(agent: Candidate, needs: Needs) -> str | None:
    missing = needs.physical_networks - agent.physical_networks
    return f"its host does not map the physical network {', '.join(sorted(missing))}" if missing else None


def must_have_extensions(agent: Candidate, needs: Needs) -> str | None:
    missing = needs.extensions - agent.extensions
    return f"it has not loaded the extension {', '.join(sorted(missing))}" if missing else None


def must_suit_plugins(agent: Candidate, needs: Needs) -> str | None:
    return "; ".join(filter(None, (rule(agent) for rule in needs.rules))) or None


def must_be_enabled(agent: Candidate, needs: Needs) -> str | None:
    return None if agent.enabled else "it is disabled"


def must_be_alive(agent: Candidate, needs: Needs) -> str | None:
    return None if agent.alive else "it is not alive"


def must_be_in_hinted_zone(agent: Candidate, needs: Needs) -> str | None:
    if not needs.zones or agent.zone in needs.zones:
        return None
    return f"it is in zone {agent.zone}, and the hints ask for {' or '.join(sorted(needs.zones))}"


# Work cannot run at all where one of these refuses.
VITAL_RULES: Sequence[Rule] = (must_be_member, must_map_physical_networks)
# These bind an administrator too. Work that comes to break one moves, as soon as there is a better place.
HARD_RULES: Sequence[Rule] = (*VITAL_RULES, must_have_extensions, must_suit_plugins)
ALL_RULES: Sequence[Rule] = (*HARD_RULES, must_be_enabled, must_be_alive, must_be_in_hinted_zone)


def refusals(agent: Candidate, needs: Needs, rules: Sequence[Rule] = ALL_RULES) -> list[str]:
    return [reason for rule in rules if (reason := rule(agent, needs))]
