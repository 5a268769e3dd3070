"""Distributed Connect copies a file through a topic, and carries on from where it was killed."""

import http.client
import json
import os
from contextlib import closing
from pathlib import Path

from tests.harness import HOST, free_port, kafka_classpath
from tests.harness.kafka import write_properties
from tests.harness.maven import connectors_classpath
from tests.harness.tools import QUICK_START_FLAGS

from . import kcat, wire
from .daemon import Daemon, wait_on
from .programs import JAVA_RESOURCES
from .steps import kill_and_restart

STRINGS = "org.apache.kafka.connect.storage.StringConverter"

WORKER = {
    "group.id": "workers",
    "key.converter": STRINGS,
    "value.converter": STRINGS,
    "exactly.once.source.support": "enabled",
    "consumer.isolation.level": "read_committed",
    **{f"{store}.storage.topic": f"connect-{store}" for store in ("config", "offset", "status")},
    **{f"{store}.storage.replication.factor": "1" for store in ("config", "offset", "status")},
    # The rest only shortens waits.
    "plugin.discovery": "service_load",
    "offset.flush.interval.ms": "200",
    "scheduled.rebalance.max.delay.ms": "0",
    "session.timeout.ms": "6000",
    "heartbeat.interval.ms": "500",
    "consumer.session.timeout.ms": "6000",
    "consumer.heartbeat.interval.ms": "500",
}


def worker_command(config):
    """The connectors' own client jar comes last, for one class that the worker's has moved."""
    jars = connectors_classpath().split(os.pathsep)
    plugin = [jar for jar in jars if Path(jar).name.startswith(("connect-file", "kafka-clients"))]
    classpath = os.pathsep.join([str(JAVA_RESOURCES), kafka_classpath(), *plugin])
    main_class = "org.apache.kafka.connect.cli.ConnectDistributed"
    return ["java", *QUICK_START_FLAGS, "-cp", classpath, main_class, str(config)]


def rest(port, method, path, body=None):
    """The reply, or None while the worker starts or rebalances."""
    with closing(http.client.HTTPConnection(HOST, port, timeout=100)) as worker:
        try:
            worker.request(method, path, body, {"Content-Type": "application/json"})
        except ConnectionRefusedError:
            return None
        reply = worker.getresponse()
        text = reply.read().decode()
    if reply.status in (404, 409, 500, 503):
        print(f"{method} {path}: {reply.status} {text:.300}")
        return None
    assert reply.status in (200, 201), text
    return json.loads(text)


def test_a_file_source_and_sink_neither_lose_nor_repeat_lines_across_a_restart(brokers, tmp_path):
    broker = brokers.under_test(settings={"group.initial.rebalance.delay.ms": "0"})
    port, source, sink = free_port(), tmp_path / "source.txt", tmp_path / "sink.txt"
    places = {"bootstrap.servers": broker.address, "listeners": f"http://{HOST}:{port}"}
    config = write_properties(tmp_path, WORKER | places)
    worker = Daemon(worker_command(config), tmp_path / "worker.log")
    lines = [f"line {number}" for number in range(600)]

    def create(name, settings):
        path, body = f"/connectors/{name}/config", json.dumps(settings)
        wait_on([worker], lambda: rest(port, "PUT", path, body), f"the {name} connector")

    def append(more):
        with source.open("a") as file:
            file.writelines(f"{line}\n" for line in more)

    def wait_until_copied(expected):
        def is_copied():
            records = kcat.consume(broker.address, "lines")
            committed = wire.committed_offsets(broker.address, "connect-sink", "lines")[0]
            return len(records) >= len(expected) and committed > records[-1].offset

        wait_on([worker], is_copied, "the sink to commit the last line")
        assert [each.value.decode() for each in kcat.consume(broker.address, "lines")] == expected
        assert sink.read_text().splitlines() == expected

    with broker, worker:
        wire.create_topic(broker.address, "lines", 1)
        append(lines[:200])
        reading = {"file": str(source), "topic": "lines", "exactly.once.support": "required"}
        create("source", {"connector.class": "FileStreamSource", **reading})
        create("sink", {"connector.class": "FileStreamSink", "file": str(sink), "topics": "lines"})
        wait_until_copied(lines[:200])

        kill_and_restart(broker, "lines")
        append(lines[200:400])
        wait_until_copied(lines[:400])

        # The new worker has the connectors and their offsets from the broker alone.
        worker.kill()
        kill_and_restart(broker, "lines")
        append(lines[400:])
        worker.start()
        wait_until_copied(lines)

        def states():
            listed = rest(port, "GET", "/connectors?expand=status") or {}
            return [task["state"] for each in listed.values() for task in each["status"]["tasks"]]

        wait_on([worker], lambda: states() == ["RUNNING"] * 2, "both tasks to be reported")
