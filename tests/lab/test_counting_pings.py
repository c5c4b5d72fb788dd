from tests.support.lab import reply_numbers


def test_a_loss_shows_in_any_lap_of_pings_numbers():
    answered = [number for number in range(1, 200_000) if number not in (7, 65_536, 70_000)]
    answered[131_068:131_070] = reversed(answered[131_068:131_070])
    output = "".join(f"64 bytes from 10.0.0.2: icmp_seq={number % 65_536} ttl=64\n" for number in answered)

    assert list(reply_numbers(output)) == answered
