import pytest

from netmuster.client.inventory import memberships_for, read_inventory
from netmuster.model.errors import NetmusterError

HOSTS = [
    {"id": "1", "name": "alpha", "member": False, "tunnel_address": "10.0.0.1"},
    {"id": "2", "name": "beta", "member": False, "tunnel_address": "10.0.0.2"},
    {"id": "3", "name": "gamma", "member": True, "tunnel_address": "10.0.0.3"},
]


@pytest.fixture
def admit(tmp_path):
    def admit(content):
        (path := tmp_path / "hosts.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return [tuple(each.values()) for each in memberships_for(read_inventory(path), HOSTS)]

    return admit


@pytest.mark.parametrize(
    "text",
    [
        "host,address\nalpha,10.9.0.1\nbeta,\ngamma,10.0.0.3\n",
        "\ufeffHost Name;Rack;IP Address\r\nalpha;7;10.9.0.1\r\n;;\r\nBETA;8;\r\n",
        'Tunnel IP\tNotes\tName\n10.9.0.1\t"two\nlines"\t alpha \n\t\tbeta',
        'sep=;\nOur hosts, March;;\n\n"name"; "ip_address"\n"alpha"; "10.9.0.1"\nname;ip_address\nbeta\n',
        "host;address;note\r\nalpha;10.9.0.1;café\r\nbeta;;Zürich\r\n".encode("cp1252"),
        "host\taddress\r\nalpha\t10.9.0.1\r\nbeta\t\r\n".encode("utf-16"),
        "# no heading\ralpha,10.9.0.1\rbeta\r",
    ],
)
def test_files_as_spreadsheets_save_them(admit, text):
    assert admit(text) == [("1", "10.9.0.1"), ("2", "10.0.0.2")]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("host\nalpha\n\ndelta\n", "Row 4: no host named 'delta'"),
        ("host,ip\nalpha,10.0.0.256\n", "Row 2: '10.0.0.256' is not an IPv4"),
        ("host,ip\nalpha,224.0.0.1\n", "Row 2: 224.0.0.1 is not a unicast"),
        ("host\nalpha\nalpha\n", "Row 3: alpha is also in row 2"),
        ("host,ip\nalpha,10.0.0.3\n", "Row 2: 10.0.0.3 is the address of gamma"),
        ("host,ip\ngamma,10.0.0.9\n", "Row 2: gamma is already a member, at 10.0.0.3"),
        ("host,ip\n", "names no host"),
        (b"PK\x03\x04\x81\x8d\xff", "must be CSV"),
        ("host,ip\n,10.0.0.9\n", "Row 2: the host is blank"),
    ],
)
def test_a_mistake_names_its_row(admit, text, words):
    with pytest.raises(NetmusterError, match=words):
        admit(text)
