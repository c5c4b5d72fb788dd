"""The real server, on a thread of the test's process."""

import asyncio
import tempfile
import threading
from collections.abc import Coroutine, Sequence
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from typing import Any, Self, TypeVar

import uvloop

from netmuster.agent.runtime.identity import Contact
from netmuster.agent.runtime.roles import load_roles
from netmuster.client.api import Client, Json
from netmuster.client.waiting import wait_for
from netmuster.extensions import Settings, Value
from netmuster.model.join_token import JoinToken
from netmuster.model.settings_file import load_settings
from netmuster.server.app.server import running
from netmuster.server.transport.addresses import Addresses, Listener
from netmuster.testing.host import FakeAgent, FakeHost

T = TypeVar("T")
_HOST = """
[DEFAULT]
host = {name}
[vxlan]
local_ip = 192.0.2.{number}
[linux_bridge]
physical_interface_mappings = public:eth1
"""


class FakeServer:
    """The real server on loopback, with a SQLite database that lasts as long as its `with` block.

    It finds an add-on by its entry points, so install the package first, as with `pip install --editable .`.
    """

    api: Client
    """An administrator's."""
    member: Client
    """That of a member of the project `demo`."""

    def __init__(self, settings: str = "") -> None:
        """`settings` is the text of a settings file, for the server and its hosts."""
        self._settings = settings
        self._agents: dict[str, asyncio.Task[None]] = {}
        self._stack, self._server = ExitStack(), AsyncExitStack()

    def __enter__(self) -> Self:
        with self._stack as stack:
            self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="netmuster-")))
            self._loop = uvloop.new_event_loop()
            stack.callback(self._loop.close)
            (thread := threading.Thread(target=self._loop.run_forever, daemon=True)).start()
            stack.callback(thread.join)
            stack.callback(self._loop.call_soon_threadsafe, self._loop.stop)
            stack.callback(lambda: self._call(self._stop()))
            state = self._folder / "server"
            server = running(self._read(self._settings), state, Addresses([Listener.bind("127.0.0.1:0")]))
            self._call(self._server.enter_async_context(server))
            self.api = Client.from_file(state / "clouds.yaml")
            self.member = Client.from_file(state / "clouds.yaml", "netmuster-demo")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def join(
        self, name: str = "host1", settings: str = "", roles: str | None = None, consumes: Sequence[type[Value]] = ()
    ) -> FakeHost:
        """Admit a new host, which has the physical network `public`, and wait until it is in sync.

        `settings` are added to the server's, `roles` are as in `--roles`, and `consumes` are further types to be sent.
        """
        own = self._read(self._settings, _HOST.format(name=name, number=len(self._agents) + 1), settings)
        first, *others = load_roles(roles)
        loaded = [type(first.__name__, (first,), {"consumes": (*first.consumes, *consumes)}), *others]
        secret = JoinToken.parse(self.api.create("join_tokens", admit=True)["token"]).secret
        contact = Contact((self.api.url,), None)

        async def start() -> FakeAgent:
            agent = FakeAgent(own, loaded, contact, secret, self._folder)
            self._agents[agent.link.key.id] = asyncio.create_task(agent.run())
            return agent

        host = FakeHost(self._call(start()))
        self.settle()
        return host

    def settle(self) -> None:
        """Wait until every host has applied all that was asked so far, and its extensions have tried it once."""

        def is_settled() -> bool:
            for task in (each for each in self._agents.values() if each.done()):
                task.result()
            return self._agents.keys() <= {host["id"] for host in self.api.list("hosts", in_sync=True)}

        wait_for(is_settled, "the hosts to be in sync")

    def router(self, cidr: str = "10.0.0.0/24", has_gateway: bool = False) -> Json:
        """A router of the member's, with an interface on a new subnet. It returns once the hosts have it."""
        router = self.member.create("routers", external_gateway_info=self._gateway() if has_gateway else None)
        network, version = self.member.create("networks"), 6 if ":" in cidr else 4
        subnet = self.member.create("subnets", network_id=network["id"], cidr=cidr, ip_version=version)
        self.member.call("PUT", f"/routers/{router['id']}/add_router_interface", {"subnet_id": subnet["id"]})
        self.settle()
        return self.member.show("routers", router["id"])

    def _gateway(self) -> Json:
        external: Json = {"router:external": True}
        if not (found := self.api.list("networks", **external)):
            found = [self.api.create("networks", name="public", **external)]
            self.api.create("subnets", network_id=found[0]["id"], cidr="198.18.0.0/16", ip_version=4, enable_dhcp=False)
        return {"network_id": found[0]["id"]}

    def _read(self, *texts: str) -> Settings:
        paths = [self._folder / f"settings{number}.ini" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        return load_settings(paths)

    def _call(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _stop(self) -> None:
        for task in self._agents.values():
            task.cancel()
        await asyncio.gather(*self._agents.values(), return_exceptions=True)
        await self._server.aclose()
