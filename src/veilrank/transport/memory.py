"""Links between roles in one process. They carry the same encoded bytes as the network."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from veilrank.config.job import Role
from veilrank.messaging.link import Halt, Link, Mailbox

Observer = Callable[[Role, Role, memoryview], None]
Links = dict[tuple[Role, Role], Link]  # keyed by (my role, the peer's role)


@dataclass(frozen=True)
class _MemoryLink:
    sender: Role
    receiver: Role
    outbox: Mailbox
    inbox: Mailbox
    observer: Observer | None

    def send(self, encoded: memoryview) -> None:
        if self.observer is not None:
            self.observer(self.sender, self.receiver, encoded)
        self.outbox.put(encoded)

    def receive(self) -> memoryview:
        return self.inbox.take()


def connect_in_memory(
    pairs: Iterable[tuple[Role, Role]], halt: Halt, observer: Observer | None = None
) -> Links:
    links: Links = {}
    for one, other in pairs:
        forth, back = Mailbox(halt), Mailbox(halt)
        links[one, other] = _MemoryLink(one, other, forth, back, observer)
        links[other, one] = _MemoryLink(other, one, back, forth, observer)
    return links
