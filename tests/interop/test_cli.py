"""Bobbin's commands do with Apache Kafka what they do with Bobbin."""

import json
import os
import pty
import subprocess
import termios
from contextlib import suppress
from functools import partial

import pytest

from tests.harness import Kafka
from tests.harness.protocol import TIMEOUT_S, wait_for

from . import wire
from .logins import Login
from .members import wait_until_shared
from .programs import FRANZ_GO, run_program

SETTINGS = {
    "group.initial.rebalance.delay.ms": "0",
    "offsets.topic.num.partitions": "3",
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
}


@pytest.fixture(scope="module", params=["kafka", "bobbin"])
def broker(request, module_brokers):
    with getattr(module_brokers, request.param)(settings=SETTINGS) as broker:
        yield broker


class Cli:
    def __init__(self, binary, *options):
        self._binary, self._options = binary, options

    def __call__(self, words, stdin=b""):
        return run_program([self._binary, *words.split(), *self._options], stdin).decode()

    def answer(self, words, answers):
        """Types each answer on a terminal. Returns the status, and what the terminal showed."""
        keyboard, terminal = pty.openpty()
        command = [self._binary, *words.split(), *self._options]
        with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal) as process:
            shown = b""
            for question, typed in answers:
                while question not in shown:
                    shown += os.read(keyboard, 1000)
                # Turning the echo off discards what was typed before.
                if b"y/N" not in question:
                    wait_for(lambda: not termios.tcgetattr(terminal)[3] & termios.ECHO, "no echo")
                os.write(keyboard, typed + b"\n")
            status = process.wait(TIMEOUT_S)
        os.close(terminal)
        with suppress(OSError), open(keyboard, "rb", buffering=0) as screen:
            while more := screen.read(1000):
                shown += more
        return status, shown

    def json(self, words):
        _version, content = json.loads(self(f"{words} --json")).values()
        return content

    def shows(self, words, fields, expected):
        """Kafka's brokers learn of a change a moment after its answer."""

        def rows():
            return [tuple(each[field] for field in fields.split()) for each in self.json(words)]

        wait_for(lambda: rows() == expected, f"{words} to show {expected}, and not {rows()}")


@pytest.fixture
def cli(broker, pytestconfig):
    return Cli(pytestconfig.getoption("bobbin"), "--bootstrap-server", broker.address)


def test_a_topic_lives_its_life(broker, cli, pytestconfig):
    cli("topics create life --partitions 2 --config retention.ms=86400000")
    cli("topics alter life --partitions 3")
    cli("produce life --partition 1", b"a\r\nb\nc")
    cli.shows("topics list", "name partitions replication_factor", [("life", 3, 1)])
    [topic] = cli.json("topics describe life")
    assert topic["configs"] == {"retention.ms": "86400000"}
    assert [partition["end_offset"] for partition in topic["partitions"]] == [0, 3, 0]
    if isinstance(broker, Kafka):
        offline = Cli(pytestconfig.getoption("bobbin"))
        assert offline(f"log dump {broker.data_dir}/life-1").count("key=null value=") == 3

    with pytest.raises(RuntimeError, match="add --yes"):
        cli("topics delete life")
    cli("topics delete life --yes")
    cli.shows("topics list", "name", [])


@pytest.mark.parametrize(("style", "protocol"), [("eager", "classic"), ("consumer", "consumer")])
def test_a_group_is_described_reset_and_deleted(broker, cli, members, style, protocol):
    cli(f"topics create {style} --partitions 2")
    cli(f"produce {style} --partition 0", b"x\n" * 10)
    member = members.join(broker.address, style, style, FRANZ_GO, style)
    wait_until_shared([member], [(style, 0), (style, 1)])
    cli.shows("groups list", "name state protocol", [(style, "Stable", protocol)])
    [group] = cli.json(f"groups describe {style}")
    assert [each["member"] for each in group["partitions"]] == [group["members"][0]["id"]] * 2
    with pytest.raises(RuntimeError, match="has 1 member"):
        cli(f"groups delete {style} --yes")

    member.leave()
    cli(f"groups reset-offsets {style} --topic {style} --to-offset 4 --execute")
    assert wire.committed_offsets(broker.address, style, style) == {0: 4, 1: 0}
    cli.shows("groups describe", "name lag", [(style, 6)])
    cli(f"groups reset-offsets {style} --all-topics --by-duration 1h --execute")
    cli.shows("groups describe", "name lag", [(style, 10)])
    cli(f"groups delete {style} --yes")
    cli.shows("groups list", "name", [])


def test_settings_levels_and_quotas_come_and_go(cli):
    def has(owner, key, value):
        described = cli.json(f"configs describe {owner}")
        return (key, value) in [(each["name"], each["value"]) for each in described]

    for owner, key, value in [
        ("--broker 1", "message.max.bytes", "2000000"),
        ("--broker-defaults", "message.max.bytes", "3000000"),
        ("--group g", "consumer.session.timeout.ms", "50000"),
        ("--user alice --client-defaults", "producer_byte_rate", 1024.0),
        ("--ip 192.0.2.1", "connection_creation_rate", 5.0),
    ]:
        cli(f"configs set {owner} {key}={value}")
        wait_for(partial(has, owner, key, value), f"{key} of {owner}")
        cli(f"configs unset {owner} {key}")
    cli.shows("configs quotas", "name", [])

    logger = cli.json("configs describe --broker-logger 1")[0]["name"]
    cli(f"configs set --broker-logger 1 {logger}=ERROR")
    cli.shows(f"configs describe --broker-logger 1 {logger}", "value", [("ERROR",)])


def test_acls_and_users_come_and_go(cli):
    cli("acls add --principal alice --consumer --topic or --prefixed")
    cli("acls add --principal bob --deny --operation all --topic orders --host 192.0.2.1")
    alice = [("User:alice", "prefixed", each, "allow") for each in ("read", "describe")]
    fields = "principal pattern operation permission"
    cli.shows("acls list --topic orders", fields, [*alice, ("User:bob", "literal", "all", "deny")])
    assert cli("acls delete --topic orders --yes").endswith("Deleted 1 ACL.\n")
    cli.shows("acls list", fields, alice)

    cli("users set alice --iterations 5000", b"secret\n")
    cli.shows("users list", "user iterations", [("alice", 5000)] * 2)
    cli("users delete alice --mechanism scram-sha-256 --yes")
    cli.shows("users list", "mechanism", [("SCRAM-SHA-512",)])


def test_status_is_healthy_and_only_bobbin_is_asked_to_drain(broker, cli):
    assert json.loads(cli("cluster status --json"))["healthy"]
    if isinstance(broker, Kafka):
        with pytest.raises(RuntimeError, match=r"only Bobbin"):
            cli("cluster drain 1")


def test_a_secured_cluster_is_managed_and_used(brokers, pytestconfig, tmp_path):
    cluster = brokers.secured_cluster()
    cluster.start()

    def as_user(user, **changes):
        file = Login(cluster.authority, user, **changes).java(tmp_path / f"{user}{len(changes)}")
        options = ("--bootstrap-server", cluster.address, "--command-config", file)
        return Cli(pytestconfig.getoption("bobbin"), *options)

    def until_done(cli, words, stdin=b""):
        """A change of users or ACLs reaches the other nodes a moment later."""

        def attempt():
            with suppress(RuntimeError):
                return [cli(words, stdin)]

        return wait_for(attempt, words)[0]

    admin, alice = as_user("admin"), as_user("alice")
    admin("topics create orders --partitions 1 --replication-factor 3")
    typed = [(b"Password for alice", b"alice-secret"), (b"Again", b"alice-secret")]
    assert admin.answer("users set alice", [typed[0], (b"Again", b"other")])[0] == 1
    status, shown = admin.answer("users set alice", typed)
    assert status == 0
    assert b"alice-secret" not in shown
    assert until_done(alice, "topics list --json").count("orders") == 0
    with pytest.raises(RuntimeError, match="TopicAuthorizationFailed"):
        alice("produce orders", b"refused\n")
    with pytest.raises(RuntimeError, match=r"(?i)log ?in") as refusal:
        as_user("alice", password="guess")("topics list")
    assert "guess" not in str(refusal.value)

    admin("acls add --principal alice --producer --consumer --topic orders --group billing")
    until_done(alice, "produce orders --key-separator :", b"a:1\r\nb:2")
    read = alice("consume orders --from-beginning --exit --group billing --key-separator =")
    assert read == "a=1\nb=2\n"
    alice.shows("groups describe billing", "lag", [(0,)])
    for load in ("produce --records 100", "commit --duration 0.1", "transact --transactions 5"):
        admin(f"bench {load} --connections 1 --topic load")

    assert admin.answer("topics delete orders", [(b"[y/N]", b"")])[0] == 1
    assert admin.answer("topics delete orders", [(b"[y/N]", b"y")])[0] == 0
    admin.shows("topics list", "name", [("load",)])
