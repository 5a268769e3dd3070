"""Stock clients on the secure cluster of docs/security.md, and nodes that log in to each other."""

import json
import re
import shlex
import subprocess
import time
from contextlib import closing
from dataclasses import replace

import pytest
from confluent_kafka import KafkaError, Producer
from confluent_kafka.admin import AdminClient, NewTopic

from tests.harness import REPOSITORY, BrokerError
from tests.harness.certificates import Authority
from tests.harness.cluster import write_properties
from tests.harness.protocol import Connection, RefusedError, Request, sized, string, wait_for
from tests.harness.provider import AUDIENCE, ISSUER, Provider
from tests.harness.secured import documented

from .logins import Login, jaas
from .programs import FRANZ_GO, LIBRDKAFKA, run_example
from .records import Record
from .tool_jvm import ToolJvm

MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
WAYS = [
    *((listener, mechanism) for listener in ("CLIENTS", "BARE") for mechanism in MECHANISMS),
    ("MUTUAL", None),
]
LISTENERS = {"BARE": "SASL_PLAINTEXT", "MUTUAL": "SSL", "BRIEF": "SASL_SSL"}
METADATA = Request(3, 1, bytes(4))


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with Provider(tmp_path_factory.mktemp("provider")) as provider:
        yield provider


@pytest.fixture(scope="module")
def tools(provider):
    allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={provider.token_url}"
    with closing(ToolJvm([allowed])) as jvm:
        yield jvm


def trusting(provider):
    return {
        "sasl.oauthbearer.jwks.endpoint.url": provider.jwks_url,
        "sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms": "200",
        "sasl.oauthbearer.expected.issuer": ISSUER,
        "sasl.oauthbearer.expected.audience": AUDIENCE,
    }


def admin_of(cluster, **changes):
    login = Login(cluster.authority, "admin", **changes)
    return AdminClient({"bootstrap.servers": cluster.bootstrap, **login.librdkafka()})


def create(admin, topic, partitions=1):
    admin.create_topics([NewTopic(topic, partitions, 3)])[topic].result()
    wait_until_in_sync(admin, topic)


def wait_until_in_sync(admin, topic):
    def is_in_sync():
        found = admin.list_topics().topics.get(topic)
        return found and all(len(each.isrs) == 3 for each in found.partitions.values())

    wait_for(is_in_sync, f"every replica of {topic}")


def error_of_writing(address, login, topic):
    """With acks=all, so it needs the followers. The error may also be that of the login."""
    errors = []
    settings = {"bootstrap.servers": address, "error_cb": errors.append, "log_level": 0}
    producer = Producer(settings | login.librdkafka())
    reports = []
    producer.produce(topic, b"record", on_delivery=lambda error, _: reports.append(error))

    def outcome():
        producer.poll(0.05)
        return reports or [each for each in errors if each.code() == KafkaError._AUTHENTICATION]

    error = wait_for(outcome, "a delivery or a refusal")[0]
    producer.purge()
    producer.flush()
    return error and error.code()


def total(cluster, metric):
    pattern = rf"^bobbin_{metric}_total\S* (\d+)$"
    found = (re.findall(pattern, node.metrics(), re.MULTILINE) for node in cluster.nodes.values())
    return sum(int(value) for values in found for value in values)


def test_the_documented_cluster_works_and_never_forgets_a_change_of_users(brokers, tools, tmp_path):
    cluster = brokers.secured_cluster()
    cluster.start()
    config, address = write_properties(tmp_path, cluster.admin_properties()), cluster.address
    common = ("--bootstrap-server", address, "--command-config", config)
    for command in documented("sh")[0].splitlines():
        script, *words = shlex.split(command)
        tools(script.removesuffix(".sh"), *common, *words[len(common) :])
    for topic in ("orders", "payroll"):
        create(admin_of(cluster), topic, 6)
    alice, admin = Login(cluster.authority, "alice"), Login(cluster.authority, "admin")
    assert error_of_writing(address, alice, "orders") is None
    assert error_of_writing(address, alice, "payroll") == KafkaError.TOPIC_AUTHORIZATION_FAILED
    reading = ("--topic", "orders", "--group", "billing", "--from-beginning", "--max-messages", 1)
    own = ("--bootstrap-server", address, "--command-config", alice.java(tmp_path / "alice"))
    assert tools("kafka-console-consumer", *own, *reading).stdout == "record\n"

    settings = tools("kafka-configs", *common, "--describe", "--all", "--broker", 1).stdout
    assert "sasl.jaas.config=null sensitive=true" in settings
    assert "-secret" not in settings
    users = ("kafka-configs", *common, "--entity-type", "users")
    assert "'alice' are SCRAM-SHA-512=iterations=4096" in tools(*users, "--describe").stdout
    tools(*users, "--alter", "--entity-name", "alice", "--delete-config", "SCRAM-SHA-512")
    new = "SCRAM-SHA-512=[iterations=8192,password=changed]"
    tools(*users, "--alter", "--entity-name", "admin", "--add-config", new)

    cluster.kill()
    cluster[3].wipe()
    cluster.start()
    wait_until_in_sync(admin_of(cluster, password="changed"), "orders")
    for node in cluster.nodes.values():
        assert error_of_writing(node.address, replace(admin, password="changed"), "orders") is None
        for gone in (admin, alice):
            assert error_of_writing(node.address, gone, "orders") == KafkaError._AUTHENTICATION
        assert "has failed: the" in node.log()
        assert "-secret" not in node.log_path.read_text()
    assert total(cluster, "failed_logins") >= 6
    cluster.stop()


@pytest.mark.parametrize("way", ["tokens and PLAIN", "certificates"])
def test_nodes_also_know_each_other_by(way, brokers, provider):
    settings = {
        "listener.name.nodes.sasl.enabled.mechanisms": "OAUTHBEARER",
        "sasl.mechanism.inter.broker.protocol": "OAUTHBEARER",
        "listener.name.nodes.oauthbearer.sasl.jaas.config": jaas(
            "OAUTHBEARER", clientId="node", clientSecret="node-secret"
        ),
        "sasl.oauthbearer.token.endpoint.url": provider.token_url,
        "listener.name.controller.sasl.enabled.mechanisms": "PLAIN",
        "sasl.mechanism.controller.protocol": "PLAIN",
        "peer.principals": "",
        **trusting(provider),
    }
    if way == "certificates":
        settings = {
            "listener.security.protocol.map": "CLIENTS:SASL_SSL,NODES:SSL,CONTROLLER:SSL",
            "ssl.client.auth": "required",
            "peer.principals": "User:CN=node1;User:CN=node2;User:CN=node3",
        }
    cluster = brokers.secured_cluster(settings=settings | {"authorizer.class.name": ""})
    cluster.start()
    create(admin_of(cluster), "orders")
    assert error_of_writing(cluster.address, Login(cluster.authority, "admin"), "orders") is None
    assert total(cluster, "replication_bytes_in") > 0
    cluster.stop()


@pytest.mark.parametrize("listener", ["nodes", "controller"])
def test_an_administrator_does_not_pass_for_a_node(listener, brokers):
    line = "listener.name.{}.scram-sha-512.sasl.jaas.config".format
    known = {"user_node": "node-secret", "user_admin": "admin-secret"}
    usual = jaas("SCRAM-SHA-512", username="node", password="node-secret", **known)
    cluster = brokers.secured_cluster(settings={line("controller"): usual})
    cluster.start()
    cluster[3].stop()
    posing = jaas("SCRAM-SHA-512", username="admin", password="admin-secret", **known)
    cluster.configure(3, {line(listener): posing})
    cluster[3].launch()
    if listener == "nodes":
        cluster[3].wait_until_ready()
        admin = admin_of(cluster)
        admin.create_topics([NewTopic("orders", 6, 3)])["orders"].result()
    refusal = "User:admin is not a node"
    wait_for(lambda: refusal in cluster[1].log() + cluster[2].log(), "the refusal")


@pytest.fixture(scope="module")
def cluster(module_brokers, provider):
    """Also has every mechanism, and the user `ann`, who may use the topics that begin with that."""
    first = ",".join(
        f"SCRAM-SHA-{bits}=[name={name},password={name}-secret]"
        for name in ("admin", "ann")
        for bits in (256, 512)
    )
    settings = {
        "sasl.scram.initial.users": first,
        "listener.name.mutual.ssl.client.auth": "required",
        "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
        "listener.name.brief.scram-sha-512.connections.max.reauth.ms": "1500",
        "listener.name.bare.plain.connections.max.reauth.ms": "3000",
        "listener.name.bare.connection.failed.authentication.delay.ms": "400",
        **trusting(provider),
    }
    for name in ("clients", "bare"):
        prefix = f"listener.name.{name}"
        settings[f"{prefix}.sasl.enabled.mechanisms"] = ",".join(MECHANISMS)
        settings[f"{prefix}.plain.sasl.jaas.config"] = jaas("PLAIN", user_ann="ann-secret")
        settings[f"{prefix}.oauthbearer.sasl.server.callback.handler.class"] = (
            "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler"
        )
    cluster = module_brokers.secured_cluster(listeners=LISTENERS, settings=settings)
    cluster.start()
    yield cluster
    cluster.stop()


@pytest.fixture(scope="module")
def ann(cluster, provider, tools):
    config = write_properties(cluster.directory, cluster.admin_properties())
    common = ("--bootstrap-server", cluster.address, "--command-config", config)
    topics = ("--topic", "ann", "--resource-pattern-type", "prefixed")
    # The librdkafka program looks for the coordinator of a group that it never joins.
    for resource in (topics, ("--group", "unused")):
        tools("kafka-acls", *common, "--add", "--allow-principal", "User:ann", *resource)
    return Login(cluster.authority, "ann", token_url=provider.token_url)


@pytest.mark.parametrize(("listener", "mechanism"), WAYS)
def test_java_librdkafka_and_franz_go_write_and_read(
    listener, mechanism, cluster, ann, tools, tmp_path, monkeypatch
):
    login = replace(ann, mechanism=mechanism, protocol=LISTENERS.get(listener, "SASL_SSL"))
    if not mechanism:
        login = replace(login, certificate=cluster.authority.issue("ann"))
    address, topic = cluster.listener(listener), f"ann-{listener}-{mechanism}"
    create(admin_of(cluster), topic)
    monkeypatch.setenv("CLIENT_SECURITY", json.dumps(login.librdkafka()))
    java = ("--bootstrap-server", address, "--command-config", login.java(tmp_path / "java"))
    java += ("--topic", topic)

    names = ["java", LIBRDKAFKA.name, FRANZ_GO.name]
    records = [Record(topic, 0, -1, 1000, None, name.encode(), ()) for name in names]
    tools("kafka-console-producer", *java, "--sync", stdin="java\n")
    for offset, client in enumerate((LIBRDKAFKA, FRANZ_GO), 1):
        assert client.produce(address, [("none", records[offset])]) == [offset]
    for client in (LIBRDKAFKA, FRANZ_GO):
        assert [each.value.decode() for each in client.consume(address, records)] == names
    start = ("--partition", 0, "--offset", "earliest", "--max-messages", 3)
    no_group = ("--command-property", "enable.auto.commit=false")
    assert tools("kafka-console-consumer", *java, *start, *no_group).stdout.split() == names
    assert error_of_writing(address, login, "other") == KafkaError.TOPIC_AUTHORIZATION_FAILED


@pytest.mark.parametrize(("listener", "mechanism"), WAYS)
def test_bobbins_producer_takes_javas_file(listener, mechanism, cluster, ann, tmp_path):
    login = replace(ann, mechanism=mechanism, protocol=LISTENERS.get(listener, "SASL_SSL"))
    if not mechanism:
        login = replace(login, certificate=cluster.authority.issue("ann"))
    address, topic = cluster.listener(listener), f"ann-own-{listener}-{mechanism}"
    create(admin_of(cluster), topic)

    def produce(topic, **changes):
        file = replace(login, **changes).java(tmp_path / "client.properties")
        return run_example("produce", address, topic, file)

    assert produce(topic).endswith(b"3 records delivered\n")
    with pytest.raises(RuntimeError, match="TopicAuthorizationFailed"):
        produce("other")
    if mechanism in ("PLAIN", "SCRAM-SHA-512"):
        with pytest.raises(RuntimeError, match="cannot log in to"):
            produce(topic, password="wrong")
    if listener == "CLIENTS":
        with pytest.raises(RuntimeError, match=r"TLS with \S+ failed"):
            produce(topic, authority=Authority(tmp_path / "stranger"))


@pytest.mark.parametrize("client", [None, LIBRDKAFKA, FRANZ_GO], ids=lambda c: c and c.name)
def test_a_client_renews_its_session_as_it_writes(
    client, cluster, ann, tools, tmp_path, monkeypatch
):
    def renewals():
        # Every login but a renewal follows a TLS handshake, which is read second.
        return total(cluster, "logins") - total(cluster, "tls_handshakes")

    address, topic = cluster.listener("BRIEF"), f"ann-brief-{client and client.name}"
    create(admin_of(cluster), topic)
    before = wait_for(lambda: [count] if (count := renewals()) == renewals() else [], "calm")[0]
    if client is None:
        java = ("--bootstrap-server", address, "--command-config", ann.java(tmp_path / "java"))
        load = ("--topic", topic, "--num-records", 30, "--throughput", 10, "--record-size", 1)
        assert "30 records sent" in tools("kafka-producer-perf-test", *java, *load).stdout
        assert renewals() > before
        return
    monkeypatch.setenv("CLIENT_SECURITY", json.dumps(ann.librdkafka()))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(client.command("produce", address), cwd=REPOSITORY, **pipes) as program:
        line = Record(topic, 0, -1, 1000, None, b"x", ()).line()

        def is_renewed():
            print("none", line, file=program.stdin, flush=True)
            return renewals() > before

        wait_for(is_renewed, "a renewal", 0.1)
        offsets = list(map(int, program.communicate()[0].split()))
    assert (program.returncode, offsets) == (0, list(range(len(offsets))))


def log_in(connection, mechanism, token):
    connection.call(Request(17, 1, string(mechanism), ""))
    reply = connection.call(Request(36, 1, sized(token.encode()), ""))
    reply.skip("S")
    return reply.sized(), reply.number("q")


def test_a_session_that_has_expired_can_only_be_renewed(cluster):
    address, token = cluster.listener("BARE"), "\0ann\0ann-secret"
    with Connection(address) as renewing, Connection(address) as stale:
        assert log_in(renewing, "PLAIN", token) == log_in(stale, "PLAIN", token) == (b"", 3000)
        time.sleep(3.1)
        log_in(renewing, "PLAIN", token)
        renewing.call(METADATA)
        with pytest.raises(ConnectionError):
            stale.call(METADATA)
    assert total(cluster, "expired_sessions") >= 1


def test_a_failed_login_waits_and_a_large_frame_is_not_read(cluster):
    with Connection(cluster.listener("BARE")) as connection:
        began = time.monotonic()
        with pytest.raises(RefusedError, match="58"):
            log_in(connection, "PLAIN", "\0ann\0wrong")
        assert time.monotonic() - began >= 0.4
    with Connection(cluster.listener("BARE")) as connection:
        connection.call(Request(18, 0, bytes(4000), ""))
        with pytest.raises(ConnectionError):
            connection.call(Request(18, 0, bytes(4096), ""))


def test_a_new_key_of_the_provider_replaces_the_old(cluster, provider):
    def answer(token):
        with Connection(cluster.listener("BARE")) as connection:
            return log_in(connection, "OAUTHBEARER", f"n,,\x01auth=Bearer {token}\x01\x01")

    old = provider.token("a" * 10_000)
    assert 0 < answer(old)[1] <= provider.token_seconds * 1000
    provider.rotate()
    new = provider.token("ann")
    wait_for(lambda: answer(new)[0] == b"", "the new key")
    assert answer(old) == (b'{"status":"invalid_token"}', 0)


def test_keys_come_over_https_and_outlast_their_provider(brokers, tmp_path, monkeypatch):
    authority, broker = Authority(tmp_path), brokers.bobbin(cores=1)
    with Provider(tmp_path, authority.issue("provider")) as provider:
        broker.settings |= trusting(provider) | {
            "listeners": f"SASL_PLAINTEXT://{broker.address}",
            "sasl.enabled.mechanisms": "OAUTHBEARER",
            "sasl.oauthbearer.jwks.endpoint.refresh.ms": "100",
        }
        with pytest.raises(BrokerError, match=r"jwks.endpoint.url: .*certificate"):
            broker.start()
        monkeypatch.setenv("SSL_CERT_FILE", str(authority.certificate))
        broker.start()
    wait_for(lambda: "The old JWKS stays" in broker.log(), "a reading to fail")
    with Connection(broker.address) as connection:
        log_in(connection, "OAUTHBEARER", f"n,,\x01auth=Bearer {provider.token('ann')}\x01\x01")
        connection.call(METADATA)
    broker.stop()
