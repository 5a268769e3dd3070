"""The metrics, the dashboard and the alerts, with a real Prometheus on a loaded cluster."""

import json
import re
import subprocess
from contextlib import ExitStack

import pytest
import yaml

from tests.harness import REPOSITORY
from tests.harness.protocol import wait_for

from .prometheus import ALERTS, promtool, scraping

RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
FLUSHES = 'bobbin_request_stage_seconds_bucket{api="Produce",stage="flush",le="%s"}'

# For each alert, series with one value a minute: those that set it off, and those that do not.
CASES = {
    "NodeDown": {'up{job="bobbin"}': ("0x60", "1x58 0 0")},
    "NoController": {"bobbin_quorum_has_controller": ("0x60", "1x60")},
    "PartitionsOffline": {"bobbin_offline_partitions": ("3x60", "0x60")},
    "TooFewInSync": {"bobbin_under_min_in_sync_partitions": ("3x60", "0x60")},
    "UnderReplicated": {"bobbin_under_replicated_partitions": ("3x60", "0x50 3x9")},
    "UncleanElection": {"bobbin_unclean_elections_total": ("0x55 1x4", "0 1x59")},
    "DirectoryOffline": {"bobbin_offline_directories": ("1x60", "0x60")},
    "DiskFull": {"bobbin_full_directories": ("1x60", "0x60")},
    "DiskFilling": {
        "bobbin_disk_free_bytes": ("200-1x60", "200x60"),
        "bobbin_disk_size_bytes": ("1000x60", "1000x60"),
    },
    "Damage": {"bobbin_damage_found_total": ("0x55 1x4", "1x60")},
    "SlowFlushes": {
        FLUSHES % "0.05": ("0+90x60", "0+100x60"),
        FLUSHES % "0.5": ("0+100x60", "0+100x60"),
        FLUSHES % "+Inf": ("0+100x60", "0+100x60"),
    },
    "CoreBusy": {"bobbin_busy_seconds_total": ("0+58x60", "0+40x60")},
    "CoreStalls": {"bobbin_stalls_total": ("0+120x60", "0+5x60")},
    "ShortOfMemory": {"bobbin_memory_wait_seconds_total": ("0+60x60", "0+1x60")},
    "CertificateExpires": {
        "bobbin_tls_certificate_expiry_timestamp_seconds": ("864000x60", "8640000x60")
    },
    "CertificateRefused": {"bobbin_tls_reload_failing": ("1x60", "0x60")},
    "TransactionHangs": {"bobbin_oldest_transaction_seconds": ("0+60x60", "50x60")},
    "GroupFallsBehind": {"bobbin_group_lag": ("20000+100x60", "90000-100x60")},
}


def test_each_alert_fires_for_its_cause_alone_and_has_a_remedy(tmp_path):
    def case(name, series, which):
        firing = [{"labels": f'{{alertname="Bobbin{name}"}}', "value": 1}]
        check = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "1h"}
        return {
            "interval": "1m",
            "input_series": [
                {"series": key, "values": both[which]} for key, both in series.items()
            ],
            "promql_expr_test": [check | {"exp_samples": [] if which else firing}],
        }

    assert [rule["alert"] for rule in RULES] == [f"Bobbin{name}" for name in CASES]
    assert all(rule["annotations"]["remedy"] for rule in RULES)
    tests = [case(name, series, which) for name, series in CASES.items() for which in (0, 1)]
    (tmp_path / "tests.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": tests}))
    promtool("check", "rules", "--lint-fatal", ALERTS)
    promtool("test", "rules", tmp_path / "tests.yml")


def listener(node):
    return f"{node.host}:{node.metrics_port}"


def bobbin(cluster, line):
    return [cluster[1].binary, *line.split(), "--bootstrap-server", cluster.bootstrap]


@pytest.fixture(scope="module")
def loaded(module_brokers, tmp_path_factory):
    """A cluster with producers, consumers, a group and some errors, and its Prometheus."""
    with ExitStack() as held:
        settings = {"slow.request.threshold.ms": "0"}
        cluster = held.enter_context(module_brokers.bobbin_cluster(settings=settings))
        cluster.create_topic("orders", 6)
        targets = map(listener, cluster.nodes.values())
        prometheus = held.enter_context(scraping(targets, tmp_path_factory.mktemp("prometheus")))
        for line in (
            "bench produce --topic orders --rate 300 --duration 300 --batch-size 0",
            "consume orders --group billing",
        ):
            client = subprocess.Popen(bobbin(cluster, line), stdout=subprocess.DEVNULL)
            held.callback(client.wait)
            held.callback(client.kill)
        subprocess.run(bobbin(cluster, "topics create orders --partitions 1"), check=False)
        yield cluster, prometheus


def test_every_query_of_the_dashboard_has_data_and_every_alert_its_series(loaded):
    _, prometheus = loaded
    panels = json.loads((REPOSITORY / "monitoring/dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    named = {name for rule in RULES for name in re.findall(r"bobbin_\w+", rule["expr"])}
    assert len(queries) > 30
    for query in queries + [name for name in named if not name.startswith("bobbin_tls_")]:
        query = query.replace("$instance", ".*").replace("$__rate_interval", "1m")
        wait_for(lambda query=query: prometheus.query(query), f"data for {query}", 0.2)
    wait_for(lambda: prometheus.query("up") == [1, 1, 1], "a scrape of each node", 0.2)
    refusals = 'bobbin_request_errors_total{error="TopicAlreadyExists"}'
    wait_for(lambda: prometheus.query(refusals) == [1], "the one refusal", 0.2)


def test_promtool_accepts_the_metrics_and_the_manual_has_each(loaded):
    page = loaded[0][1].metrics()
    # promtool reads the older format, in which a counter is declared with its ending.
    for counter in re.findall(r"^# TYPE (\w+) counter$", page, re.MULTILINE):
        page = re.sub(f"^(# (HELP|TYPE) {counter}) ", r"\1_total ", page, flags=re.MULTILINE)
    promtool("check", "metrics", text=page)
    manual = (REPOSITORY / "docs/metrics.md").read_text()
    declared = re.findall(r"^# TYPE (\w+)", page, re.MULTILINE)
    assert [name for name in declared if f"`{name}`" not in manual] == []


def test_top_shows_cores_topics_lag_and_percentiles(loaded):
    cluster, _ = loaded
    command = [cluster[1].binary, "top", "--interval=1", *map(listener, cluster.nodes.values())]
    rows = [
        rf"{listener(cluster[3])} 1 +\d+ ",
        r"Produce +[1-9]\d* +\d+( +\d+\.\d\d){3}$",
        r"flush( +\d+\.\d\d){3}$",
        r"orders +\S+ +\S+ +[1-9]\d* +[1-9]\d*$",
        r"billing +orders +\d+$",
    ]

    def shows_all():
        view = subprocess.check_output(command, text=True)
        return all(re.search(f"^{row}", view, re.MULTILINE) for row in rows)

    wait_for(shows_all, "a view with every table")


def test_a_slow_request_is_logged_with_its_client_partition_and_stages(loaded):
    line = r'Slow Produce from 127.0.0.1 as "[^"]+", first for orders-\d, on broker \d+: '
    line += r"queue \S+ ms, local \S+ ms, flush \S+ ms"
    nodes = loaded[0].nodes.values()
    wait_for(
        lambda: any(re.search(line, node.log_path.read_text()) for node in nodes), "a log line", 0.2
    )
