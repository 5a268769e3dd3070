"""One cluster's life. Each test goes on from the one before."""

import json
from contextlib import contextmanager

import pytest

from tests.harness.protocol import wait_for
from tests.interop.steady import LIBRARIES, Workload

from .hosts import CARD_QUEUES, FAKE_ROOT

pytestmark = pytest.mark.timeout(1800)

ADMIN = "--command-config /etc/bobbin/admin.properties"
PARTITIONS = range(12)
TRACES = "ls -A /etc/bobbin /srv/disk /usr/bin/bobbin; id bobbin; cat /etc/fstab"


def assert_untouched(hosts):
    for host in hosts:
        assert host.attempt(f"{TRACES}; wipefs {host.disk}").stdout == ""


def started(hosts):
    return [host.run("systemctl show bobbin --property InvocationID") for host in hosts]


def status(host):
    return json.loads(host.attempt(f"bobbin cluster status --json {ADMIN}").stdout)


def nodes(host):
    return {node["id"]: node for node in status(host)["nodes"]}


def secret(site, name):
    return (site.directory / "bobbin" / f"{name}.password").read_text().strip()


@contextmanager
def load(site, hosts, topic):
    """Default Java and librdkafka producers, of whose records none may fail or be lost."""
    hosts[0].run(f"bobbin topics create {topic} --partitions {len(PARTITIONS)} {ADMIN}")
    authority, password = str(site.directory / "bobbin/ca.pem"), secret(site, "admin")
    common = {"security.protocol": "SASL_SSL", "sasl.mechanism": "SCRAM-SHA-512"}
    module = "org.apache.kafka.common.security.scram.ScramLoginModule"
    settings = {
        "java": {
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": authority,
            "sasl.jaas.config": f'{module} required username="admin" password="{password}";',
        },
        "librdkafka": {
            "ssl.ca.location": authority,
            "sasl.username": "admin",
            "sasl.password": password,
            "enable.idempotence": "true",
        },
    }
    (directory := site.directory / topic).mkdir()
    bootstrap = ",".join(f"{host.address}:9092" for host in hosts)
    with Workload(directory, bootstrap, topic) as workload:
        for library in LIBRARIES:
            workload.produce(library, PARTITIONS, common | settings[library], pause_ms=5)
        workload.wait_for_acks()
        yield
        workload.wait_for_acks()
        events = [event for producer in workload.producers for event in producer.finish()]
    assert {event.kind for event in events} == {"acked"}
    stored = hosts[0].run(f"bobbin consume {topic} --from-beginning --exit {ADMIN}")
    assert sorted(stored.splitlines()) == sorted(event.value for event in events)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"bobbin_voter": False}, "The quorum would have 2 voters"),
        ({"bobbin_node_id": 1}, "2 hosts have the bobbin_node_id 1"),
        ({"bobbin_replication_port": 9192}, "Port 9192 is needed 2 times"),
        ({"bobbin_controller_port": 9095}, "The hosts differ in bobbin_controller_port"),
        ({"bobbin_package": __file__}, "is no .deb, .rpm"),
        ({"ansible_python_interpreter": "/srv/old-kernel"}, "Bobbin needs Linux 6.1"),
        ({"bobbin_tuning_disks": [{"device": "/etc", "mount": "/srv/disk"}]}, "no block device"),
    ],
)
def test_a_mistake_on_one_host_stops_the_play_before_any_change(site, hosts, changes, reason):
    last = hosts[2]
    last.write("/srv/old-kernel", '#!/bin/sh\nexec setarch --uname-2.6 python3 "$@"\n')
    last.run("chmod +x /srv/old-kernel")
    site.hosts[last.name] |= changes
    outcome = site.attempt("ansible/deploy.yml")
    site.hosts[last.name] = last.inventory_entry()
    assert not outcome.succeeded
    assert reason in outcome.text
    assert_untouched(hosts)


def test_a_disk_that_holds_anything_is_not_formatted(site, hosts):
    host = hosts[1]
    host.run(f"mkfs.xfs -L photos {host.disk}")
    assert "is in use: it holds xfs photos" in site.attempt("ansible/deploy.yml").text
    host.run(f"wipefs --all {host.disk}; mkdir /srv/disk; touch /srv/disk/file")
    assert "would hide the files in /srv/disk" in site.attempt("tuning/xfs.yml").text
    host.run("rm -r /srv/disk")
    assert_untouched(hosts)


def test_a_dry_run_on_new_machines_changes_nothing(site, hosts):
    assert site.play("ansible/deploy.yml", "--check").changes > 0
    assert_untouched(hosts)


def test_a_founder_that_is_left_waiting_says_for_what(site, hosts):
    """With a port that the others will not have, so that only a restart can end its wait."""
    options = ("ansible/deploy.yml", "--limit", hosts[0].name)
    outcome = site.attempt(*options, bobbin_controller_port=9095, bobbin_timeout=3)
    assert not outcome.succeeded
    assert "waits for every founder" in outcome.text
    assert_untouched(hosts[1:])


def test_one_playbook_gives_a_tuned_and_secured_cluster(site, hosts):
    said = site.play("ansible/deploy.yml", "-vvv", "--diff").text
    assert [node["rack"] for node in nodes(hosts[0]).values()] == ["rack 1", "rack 2", "rack 3"]
    assert "9192" in said
    for host in hosts[:3]:
        said += host.run("journalctl; systemctl status bobbin")
        assert host.run("cat /proc/sys/net/core/somaxconn") == "32768"
        assert host.run(f"cat {FAKE_ROOT}/proc/sys/vm/swappiness") == "1"
        assert "noatime,nodiratime" in (mount := host.run("findmnt /srv/disk"))
        assert "logbufs=8,logbsize=256k" in mount
        assert host.run("cat /etc/fstab").startswith("UUID=")
        unit = host.run("systemctl show bobbin --property LimitNOFILE,User,StatusText").splitlines()
        assert {*unit} == {"LimitNOFILE=1048576", "User=bobbin", "StatusText=the node is ready"}
    key = (site.directory / f"bobbin/tls/{hosts[0].address}.key").read_text().splitlines()[1]
    for hidden in secret(site, "admin"), secret(site, "node"), key:
        assert hidden not in said
    assert hosts[0].attempt("bobbin topics list --timeout 3").returncode != 0


def test_a_second_run_changes_nothing(site, hosts):
    before = started(hosts[:3])
    assert site.play("ansible/deploy.yml").changes == 0
    assert site.play("ansible/deploy.yml", "--check").changes == 0
    assert started(hosts[:3]) == before


def test_an_upgrade_and_its_way_back_lose_nothing(site, hosts, packages):
    with load(site, hosts[:3], "upgrade"):
        for release in (2, 1):
            before = started(hosts[:3])
            site.variables["bobbin_package"] = packages[release - 1][".deb"]
            site.play("ansible/roll.yml")
            assert not {*started(hosts[:3])} & {*before}
            for host in hosts[:3]:
                assert host.run("dpkg-query --show bobbin").endswith(f"-{release}")


def test_a_roll_halts_at_the_first_failure(site, hosts):
    before = started(hosts[:3])
    misspelt = site.attempt("ansible/roll.yml", bobbin_settings={"num.partition": 3})
    assert "num.partitions" in misspelt.text
    assert started(hosts[:3]) == before
    # Only a start can show that this machine lacks the address.
    broken = site.attempt("ansible/roll.yml", bobbin_metrics_address="10.0.0.77")
    assert "cannot listen on 10.0.0.77" in broken.text
    assert started(hosts[1:3]) == before[1:]
    assert "10.0.0.77" not in hosts[1].run("cat /etc/bobbin/server.properties")

    unsafe = site.attempt("ansible/roll.yml", bobbin_restart=True, bobbin_timeout=2)
    assert not unsafe.succeeded
    assert "the quorum would be lost" in unsafe.text
    assert started(hosts[1:3]) == before[1:]


def test_a_card_is_tuned_only_once_its_node_is_safe_to_stop(site, hosts):
    """The first node is still down."""
    host, before = hosts[1], started(hosts[1:3])
    host.add_card()
    for playbook in "ansible/roll.yml", "tuning/tune.yml":
        unsafe = site.attempt(playbook, "--limit", host.name, bobbin_timeout=1)
        assert "the quorum would be lost" in unsafe.text
        assert host.queues() == CARD_QUEUES
    site.play("ansible/deploy.yml")
    assert host.queues() < CARD_QUEUES
    assert started(hosts[1:3]) == before


def test_starting_nodes_restart_in_turn_and_only_if_they_have_changed(site, hosts):
    def moment(host, name):
        return int(host.run(f"systemctl show bobbin --value --property {name}TimestampMonotonic"))

    # systemd takes these nodes for starting until the play writes that file again.
    slow = (
        "[Service]\nExecStartPost=sh -c 'until [ -e /etc/bobbin/profile.yml ]; do sleep 1; done'\n"
    )
    for host in hosts[:3]:
        host.write("/etc/systemd/system/bobbin.service.d/slow.conf", slow)
        host.run("rm /etc/bobbin/profile.yml; systemctl daemon-reload; systemctl stop bobbin")
        host.run("systemctl start --no-block bobbin")
        state = "systemctl show bobbin --value --property SubState"
        wait_for(lambda host=host, state=state: host.run(state) == "start-post", "the node", 1)
    before = started(hosts[:3])
    for host in hosts[:2]:
        site.hosts[host.name]["bobbin_open_files"] = 500_000
    site.play("ansible/add-node.yml")
    assert [now in before for now in started(hosts[:3])] == [False, False, True]
    assert moment(hosts[0], "ExecMainStart") < moment(hosts[1], "InactiveEnter")


def test_a_node_is_added_and_a_voter_is_replaced_by_it(site, hosts, packages):
    new, leaving = hosts[3], hosts[2]
    with load(site, hosts[:3], "moves"):
        own = {"bobbin_voter": False, "bobbin_package": packages[1][".gz"]}
        site.hosts[new.name] = new.inventory_entry() | own
        site.play("ansible/add-node.yml")
        wait_for(lambda: nodes(new)[4]["replicas"] > 0, "the new node to get replicas", 1)

        site.hosts[new.name]["bobbin_voter"] = True
        site.play("ansible/remove-node.yml", bobbin_leaving=leaving.name)
        del site.hosts[leaving.name]
    assert nodes(new).keys() == {1, 2, 4}
    assert sorted(status(new)["quorum"]["voters"]) == [1, 2, 4]
    assert leaving.attempt("systemctl is-enabled bobbin; systemctl is-active bobbin").stdout == (
        "disabled\ninactive\n"
    )


def test_a_node_and_its_tuning_outlast_a_reboot_until_that_is_reverted(site, hosts):
    host, swappiness = hosts[0], f"{FAKE_ROOT}/proc/sys/vm/swappiness"
    host.shut_down()
    host.write(swappiness, "60\n")
    host.boot()
    # In a container systemd mounts no device of /etc/fstab, and the node must not start without it.
    restarts = "systemctl show bobbin --value --property NRestarts"
    wait_for(lambda: int(host.attempt(restarts).stdout or 0), "the node to fail", 1)
    assert host.run("ls -A /srv/disk; mount --all") == ""
    wait_for(lambda: host.attempt("systemctl is-active bobbin").returncode == 0, "the node", 1)
    assert host.run(f"cat {swappiness}") == "1"
    reverted = site.play("tuning/revert.yml")
    assert host.attempt(f"systemctl is-enabled bobbin-tune; cat {swappiness}").stdout == (
        "disabled\n60\n"
    )
    assert hosts[1].run("cat /proc/sys/net/core/somaxconn") != "32768"
    assert hosts[1].queues() == CARD_QUEUES
    assert "Wait until the cluster can do without the node" in reverted.text
    site.play("tuning/tune.yml")
    assert hosts[1].run("cat /proc/sys/net/core/somaxconn") == "32768"


def test_a_dead_voter_is_replaced_also_if_the_first_attempt_fails(site, hosts, packages):
    dead, new, staying = hosts[0], hosts[4], [hosts[1], hosts[3]]
    with load(site, [*staying, dead], "death"):
        dead.run("systemctl kill --signal KILL bobbin")
        dead.shut_down()
        own = {"bobbin_voter": False, "bobbin_package": packages[1][".deb"]}
        site.hosts[new.name] = new.inventory_entry() | own
        site.play("ansible/add-node.yml", "--limit", new.name)

        site.hosts[new.name]["bobbin_voter"] = True
        entry = site.hosts.pop(dead.name)
        assert "the inventory lacks one of them" in site.attempt("ansible/deploy.yml").text
        site.hosts = {dead.name: entry} | site.hosts

        before, removal = started(staying), {"bobbin_leaving": dead.name}
        failed = site.attempt("ansible/remove-node.yml", bobbin_settings={"x": 1}, **removal)
        assert not failed.succeeded
        assert sorted(status(new)["quorum"]["voters"]) == [2, 4], failed.text[-6000:]
        assert "Its service is still enabled" in failed.text
        assert started(staying) == before
        site.play("ansible/remove-node.yml", **removal)
    assert nodes(new).keys() == {2, 4, 5}
    assert sorted(status(new)["quorum"]["voters"]) == [2, 4, 5]
    assert status(new)["healthy"]
