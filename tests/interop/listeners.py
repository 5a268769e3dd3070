"""Gives a single node that is yet to start a second listener, with users to tell apart."""

from collections.abc import Iterable

from tests.harness import Bobbin, Kafka, free_port
from tests.harness.bobbin import PORT_STRIDE
from tests.harness.requests import STANDARD_AUTHORIZER

from .logins import jaas


def add_sasl_listener(broker: Bobbin | Kafka, users: Iterable[str] = ("ann", "bob")) -> str:
    """Returns its address. Each user's PLAIN password is its name."""
    address = f"{broker.host}:{free_port(2, PORT_STRIDE)}"
    listeners = f"PLAINTEXT://{broker.address},SASL_PLAINTEXT://{address}"
    if isinstance(broker, Kafka):
        listeners += f",CONTROLLER://{broker.controller_address}"
    own = {
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256",
        "plain.sasl.jaas.config": jaas("PLAIN", **{f"user_{user}": user for user in users}),
        "scram-sha-256.sasl.jaas.config": jaas("SCRAM-SHA-256"),
        "connections.max.reauth.ms": "3600000",
    }
    broker.settings |= {f"listener.name.sasl_plaintext.{key}": own[key] for key in own}
    broker.settings |= {"listeners": listeners, "advertised.listeners": listeners}
    return address


def add_authorizer(broker: Bobbin | Kafka) -> str:
    """Likewise. `admin` is a super user, and so is whoever uses the first listener."""
    broker.settings |= {
        "authorizer.class.name": STANDARD_AUTHORIZER,
        "super.users": "User:admin;User:ANONYMOUS",
        "group.initial.rebalance.delay.ms": "0",
    }
    return add_sasl_listener(broker, ["admin", "ann", "bob", *(f"u{n}" for n in range(64))])
