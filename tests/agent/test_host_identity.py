from netmuster.agent.runtime.identity import Identity


def test_a_traceback_would_not_show_the_key():
    assert repr(Identity("a", b"secret")) == "Identity('a')"
