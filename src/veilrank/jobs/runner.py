"""Playing several roles at once on threads, where the first failure stops them all."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

from veilrank.config.job import Role
from veilrank.errors import Reason, StoppedError, VeilrankError
from veilrank.jobs.inputs import FeatureInput, LabelInput
from veilrank.jobs.outcomes import Outcome
from veilrank.jobs.roles import play_coordinator, play_feature_holder, play_label_holder
from veilrank.messaging.link import Halt
from veilrank.messaging.peer import Peer
from veilrank.protocols.session import Session
from veilrank.transport.memory import Links

_SECONDS_TO_UNWIND = 5.0  # a role deep in a long kernel is left behind after this

Play = Callable[[Session], Outcome]


@dataclass(frozen=True, repr=False)
class Played:
    session: Session
    outcome: Outcome


def peers_of(role: Role, links: Links) -> dict[Role, Peer]:
    return {peer: Peer(peer.party, link) for (own, peer), link in links.items() if own == role}


def play_for(given: LabelInput | FeatureInput | None, scoring: bool) -> Play:
    """Return the role that this input belongs to. The coordinator has none."""
    if isinstance(given, LabelInput):
        return lambda session: play_label_holder(session, given)
    if isinstance(given, FeatureInput):
        return lambda session: play_feature_holder(session, given)
    return lambda session: play_coordinator(session, scoring)


def play_all(roles: Sequence[tuple[Session, Play]], halt: Halt) -> list[Played]:
    played: dict[int, Played] = {}
    errors: list[BaseException] = []
    changed = threading.Condition()

    def play(index: int, session: Session, role: Play) -> None:
        try:
            played[index] = Played(session, role(session))
        except BaseException as error:
            if isinstance(error, StoppedError) and not error.reason.is_refusal:
                error.add_note(f"This happened in the step: {session.step}.")
            errors.append(error)
            reason = error.reason if isinstance(error, VeilrankError) else Reason.FAILED
            halt.trigger(session.role.party, reason)
        with changed:
            changed.notify()

    def all_ended() -> bool:
        return len(played) + len(errors) == len(roles)

    # Our own pools use the cores; BLAS threads that spin while they wait would only steal them.
    with threadpool_limits(1, user_api="blas"), changed:
        for index, (session, role) in enumerate(roles):
            name = f"veilrank-{session.role.kind}"
            threading.Thread(
                target=play, args=(index, session, role), name=name, daemon=True
            ).start()
        try:
            while not (all_ended() or halt.cause):
                changed.wait(0.5)  # a halt from a link notifies nobody here
        except BaseException:
            halt.trigger(roles[0][0].role.party, Reason.FAILED)
            raise
        finally:
            changed.wait_for(all_ended, _SECONDS_TO_UNWIND)
    if errors:
        raise _root_cause(errors)
    if not all_ended():
        assert halt.cause is not None
        stopped = StoppedError(*halt.cause)
        stopped.add_note(f"This happened in the step: {roles[0][0].step}.")
        raise stopped
    return [played[index] for index in range(len(roles))]


def _root_cause(errors: list[BaseException]) -> BaseException:
    """Prefer the error that started it, with what the other roles here had to add."""
    cause = next((error for error in errors if not isinstance(error, StoppedError)), errors[0])
    if isinstance(cause, VeilrankError) and cause.reason.is_refusal:
        notes = {note for error in errors for note in getattr(error, "__notes__", [])}
        cause.__notes__ = sorted(notes)
    return cause
