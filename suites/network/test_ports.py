"""Each check judges one subject on all cards, from one reading that they share."""

import pytest

from ascendbench.health.network.assessment import PortFault, assess
from ascendbench.health.network.counters import judge_growth
from ascendbench.health.network.ports import Port, PortFinding, Subject
from ascendbench.health.network.reader import ALL_SUBJECTS, CHANGING_SUBJECTS, READ_SECONDS, read_ports
from ascendbench.health.network.rules import is_up, judge_ports
from ascendbench.runtime.inventory import Card
from ascendbench.testing import Device, Notes, extra_time

pytestmark = pytest.mark.cann

_FIRST_READING = pytest.StashKey[list[Port]]()


def read(devices: list[Device], subjects: tuple[Subject, ...]) -> list[Port]:
    """Reads all cards of the server. Those that the run leaves out still show what is normal."""
    cards = [
        Card(id=each.id, index=each.process_index, name=each.name, physical_id=each.physical_id) for each in devices
    ]
    with extra_time(READ_SECONDS):
        return read_ports(cards, subjects)


class Server:
    """The ports of this server, and the notes of the check that judges them."""

    def __init__(self, ports: list[Port], devices: list[Device], notes: Notes) -> None:
        ids = {device.id for device in devices}
        self.ports, self.chosen, self.notes = ports, [port for port in ports if port.id in ids], notes

    def require(self, subject: Subject, findings: list[PortFinding] | None = None) -> None:
        """Fails, skips or warns, as the findings on one subject say. By default they are those of the rules."""
        findings = judge_ports(self.ports) if findings is None else findings
        assessment = assess(subject, findings, self.ports, self.chosen, must_work=False)
        for warning in assessment.warnings:
            self.notes.warn(warning)
        if assessment.errors:
            raise PortFault(assessment.errors, self.chosen)
        if assessment.driver_error:
            raise assessment.driver_error
        if assessment.skip:
            pytest.skip(assessment.skip)


@pytest.fixture
def server(request: pytest.FixtureRequest, devices: list[Device], notes: Notes) -> Server:
    """Gives the first reading of this process, and takes it if there is none yet."""
    if _FIRST_READING not in request.config.stash:
        request.config.stash[_FIRST_READING] = read(devices, ALL_SUBJECTS)
    return Server(request.config.stash[_FIRST_READING], devices, notes)


def test_link(server: Server) -> None:
    """Each RoCE port is up."""
    server.require("link")


def test_address(server: Server, notes: Notes) -> None:
    """Each port has an address of its own."""
    for port in server.chosen:
        if port.id is not None and port.address and is_up(port) is not False:
            notes.port(port.id, address=port.address)
    server.require("address")


def test_reachability(server: Server) -> None:
    """Each port reaches its network."""
    server.require("reachability")


def test_speed(server: Server) -> None:
    """All ports run at the same speed."""
    server.require("speed")


def test_fec(server: Server) -> None:
    """Each port corrects errors (FEC)."""
    server.require("fec")


def test_tls(server: Server, notes: Notes) -> None:
    """All cards agree on TLS."""
    for port in server.chosen:
        if port.id is not None and port.tls:
            notes.port(port.id, tls=port.tls.is_on)
    server.require("tls")


def test_optics(server: Server) -> None:
    """The optical modules send and receive enough light."""
    server.require("optics")


def test_flaps(server: Server) -> None:
    """No port has gone down in the last day."""
    server.require("flaps")


def test_hccs(server: Server) -> None:
    """The HCCS links have all their lanes."""
    server.require("hccs")


@pytest.mark.last
def test_error_counters(request: pytest.FixtureRequest, devices: list[Device], notes: Notes) -> None:
    """Ports and HCCS links count few errors during the run."""
    before = request.config.stash.get(_FIRST_READING, None)
    if before is None:  # a filter has left out the other checks, or this process has replaced one that ended
        notes.warn("The growth of the error counters is not known, because they were not read before the load.")
    after = read(devices, CHANGING_SUBJECTS)
    findings = [*judge_ports(before or after), *judge_growth(before or [], after)]
    Server(after, devices, notes).require("counters", findings)
