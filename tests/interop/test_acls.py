"""kafka-acls manages the rights of stock clients, and they outlast a kill."""

from functools import partial

import pytest

from tests.harness.protocol import wait_for

from .listeners import add_authorizer
from .logins import jaas


@pytest.fixture(scope="module")
def secured(module_brokers):
    broker = module_brokers.under_test()
    address = add_authorizer(broker)
    with broker:
        yield broker, address
        broker.stop()


def test_acls_grants_lists_and_revokes_what_producers_and_consumers_need(secured, tools, tmp_path):
    broker, address = secured

    def run(user, tool, *args, **options):
        config = tmp_path / f"{user}.properties"
        config.write_text(
            "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n"
            f"sasl.jaas.config={jaas('PLAIN', username=user, password=user)}\n"
        )
        common = ("--bootstrap-server", address, "--command-config", config)
        return tools(tool, *common, *args, **options)

    def topics_of(user):
        return run(user, "kafka-topics", "--list").stdout.split()

    acls = partial(run, "admin", "kafka-acls")
    for topic in ("shop-orders", "payroll"):
        run("admin", "kafka-topics", "--create", "--topic", topic)
    refused = run("ann", "kafka-acls", "--list", status=1)
    assert "ClusterAuthorizationException" in refused.stdout + refused.stderr

    shop = ("--topic", "shop-", "--resource-pattern-type", "prefixed")
    acls("--add", "--allow-principal", "User:ann", "--producer", *shop)
    reading = ("--allow-principal", "User:bob", "--consumer", "--topic", "shop-orders")
    acls("--add", *reading, "--group", "billing", "--allow-host", "127.0.0.0/8")
    wait_for(lambda: "billing" in acls("--list").stdout, "the ACLs")
    broker.kill()
    broker.start()

    matching = acls("--list", "--topic", "shop-orders", "--resource-pattern-type", "match").stdout
    assert "(resourceType=TOPIC, name=shop-, patternType=PREFIXED)" in matching
    assert "(principal=User:ann, host=*, operation=WRITE, permissionType=ALLOW)" in matching
    assert (
        "(principal=User:bob, host=127.0.0.0/8, operation=READ, permissionType=ALLOW)" in matching
    )
    assert "billing" not in matching
    assert topics_of("ann") == topics_of("bob") == ["shop-orders"]

    run("ann", "kafka-console-producer", "--topic", "shop-orders", "--sync", stdin="one\n")
    consume = partial(run, "bob", "kafka-console-consumer", "--topic", "shop-orders")
    first = ("--from-beginning", "--max-messages", 1, "--timeout-ms", 60000)
    assert consume("--group", "billing", *first).stdout == "one\n"
    write = ("kafka-console-producer", "--topic", "shop-orders", "--sync")
    assert "AuthorizationException" in run("bob", *write, stdin="two\n", status=1).stderr

    acls("--remove", "--force", *shop)
    wait_for(lambda: topics_of("ann") == [], "the revocation")
    assert "User:ann" not in acls("--list").stdout
