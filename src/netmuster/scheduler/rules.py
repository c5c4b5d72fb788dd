"""Each rule gives its reason to refuse an agent, or None."""

from collections.abc import Callable, Sequence

from netmuster.model.placement import Candidate, Needs

Rule = Callable[[Candidate, Needs], str | None]


def must_be_member(agent: Candidate, needs: Needs) -> str | None:
    return None if agent.member else "its host is not a member of the overlay"


def must_be_real(agent: Candidate, needs: Needs) -> str | None:
    return "its host is simulated, and the fleet has real members" if agent.is_sham else None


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


def must_be_sound(agent: Candidate, needs: Needs) -> str | None:
    cause = agent.failure or agent.degradation
    return f"its host is degraded: {cause}" if cause else None


def must_have_carrier(agent: Candidate, needs: Needs) -> str | None:
    dead = needs.physical_networks & agent.dead_uplinks
    return f"its host has no carrier on {', '.join(sorted(dead))}" if dead else None


def must_not_fail_extensions(agent: Candidate, needs: Needs) -> str | None:
    failing = needs.extensions & agent.failing_extensions
    return f"its extension {', '.join(sorted(failing))} is failing" if failing else None


def must_be_in_hinted_zone(agent: Candidate, needs: Needs) -> str | None:
    if not needs.zones or agent.zone in needs.zones:
        return None
    return f"it is in zone {agent.zone}, and the hints ask for {' or '.join(sorted(needs.zones))}"


# Work cannot run at all where one of these refuses.
VITAL_RULES: Sequence[Rule] = (must_be_member, must_be_real, must_map_physical_networks)
# These bind an administrator too. Work that comes to break one moves, as soon as there is a better place.
HARD_RULES: Sequence[Rule] = (*VITAL_RULES, must_have_extensions, must_suit_plugins)
# A standby that breaks one of these is replaced.
STANDBY_RULES: Sequence[Rule] = (*HARD_RULES, must_be_enabled, must_be_in_hinted_zone, must_be_sound, must_have_carrier)
ALL_RULES: Sequence[Rule] = (*STANDBY_RULES, must_be_alive, must_not_fail_extensions)
# Work whose new host fails in the middle of a drain goes back, though the old one is cordoned: it has no other standby.
RETURN_RULES: Sequence[Rule] = tuple(rule for rule in ALL_RULES if rule is not must_be_enabled)


def refusals(agent: Candidate, needs: Needs, rules: Sequence[Rule] = ALL_RULES) -> list[str]:
    return [reason for rule in rules if (reason := rule(agent, needs))]


def reason_to_leave(owner: Candidate | None, needs: Needs, may_fail_over: bool) -> str | None:
    """Being dead is not one. A host goes on forwarding without its agent."""
    if owner is None:
        return "its agent was deleted"
    if reasons := refusals(owner, needs, HARD_RULES):
        return f"{owner.host} could not keep it: {'; '.join(reasons)}"
    if owner.failure and (may_fail_over or owner.fenced):
        return f"{owner.host} had failed: {owner.failure}"
    if may_fail_over and (dead := needs.physical_networks & owner.cut_off_from):
        return f"{owner.host} had lost its carrier on {', '.join(sorted(dead))}"
    return None
