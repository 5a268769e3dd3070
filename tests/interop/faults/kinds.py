"""The faults. Each does its harm, keeps it up for a while, and undoes it."""

import random
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tests.harness import Cluster, Network


@dataclass(frozen=True)
class Fault:
    """`nodes` has every node, in random order; a fault takes its victims from the front.

    Unless the run `heals` after it, the next fault meets a cluster that is still recovering.
    """

    kind: str
    nodes: Sequence[int]
    seconds: float
    heals: bool

    def inject(self, cluster: Cluster, network: Network) -> None:
        KINDS[self.kind].inject(self, cluster, network)


def _kill(count: int | None) -> Callable[[Fault, Cluster, Network], None]:
    def inject(fault: Fault, cluster: Cluster, _: Network) -> None:
        victims = [cluster[number] for number in fault.nodes[:count]]
        for victim in victims:
            victim.send_signal(signal.SIGKILL)
        for victim in victims:
            victim.kill()
        _restart(fault, cluster)

    return inject


def _kill_in_turn(fault: Fault, cluster: Cluster, _: Network) -> None:
    """The second dies while it takes over from the first, which returns with its old log."""
    first, second = fault.nodes[:2]
    cluster[first].kill()
    time.sleep(fault.seconds)
    cluster[second].kill()
    cluster[first].launch()
    time.sleep(fault.seconds)
    cluster.start(second)
    cluster[first].wait_until_ready()


def _stop(fault: Fault, cluster: Cluster, _: Network) -> None:
    cluster[fault.nodes[0]].stop()
    _restart(fault, cluster)


def _wipe(fault: Fault, cluster: Cluster, _: Network) -> None:
    cluster[fault.nodes[0]].wipe()
    _restart(fault, cluster)


def _restart(fault: Fault, cluster: Cluster) -> None:
    time.sleep(fault.seconds)
    cluster.start()


def _pause(fault: Fault, cluster: Cluster, _: Network) -> None:
    cluster[fault.nodes[0]].send_signal(signal.SIGSTOP)
    time.sleep(fault.seconds)
    cluster[fault.nodes[0]].send_signal(signal.SIGCONT)


def _partition(
    cut: Callable[[Network, int, Sequence[int]], None],
) -> Callable[[Fault, Cluster, Network], None]:
    def inject(fault: Fault, _: Cluster, network: Network) -> None:
        cut(network, fault.nodes[0], fault.nodes[1:])
        time.sleep(fault.seconds)
        network.heal()

    return inject


@dataclass(frozen=True)
class Kind:
    """`is_fatal_on_top` if the cluster has to be whole before it, or data may rightly be lost."""

    inject: Callable[[Fault, Cluster, Network], None]
    seconds: tuple[float, float]
    is_fatal_on_top: bool = False


# A death is noticed at once. Silence takes about 2.5 s, so it lasts longer about half the time.
_DEAD_S = (0.0, 1.5)
_SILENT_S = (1.0, 4.5)

KINDS = {
    "kill": Kind(_kill(1), _DEAD_S),
    "kill-two": Kind(_kill(2), _DEAD_S),
    "kill-all": Kind(_kill(None), _DEAD_S),
    "kill-in-turn": Kind(_kill_in_turn, (0.0, 1.0)),
    "stop": Kind(_stop, _DEAD_S),
    "wipe": Kind(_wipe, _DEAD_S, is_fatal_on_top=True),
    "pause": Kind(_pause, _SILENT_S),
    "isolate": Kind(_partition(lambda network, node, _: network.isolate(node)), _SILENT_S),
    # From here on, clients still reach every node.
    "split": Kind(_partition(Network.separate), _SILENT_S),
    "link": Kind(_partition(lambda net, node, rest: net.separate(node, rest[:1])), _SILENT_S),
    "deaf": Kind(_partition(lambda net, node, rest: net.cut((o, node) for o in rest)), _SILENT_S),
    "mute": Kind(_partition(lambda net, node, rest: net.cut((node, o) for o in rest)), _SILENT_S),
}


def schedule(seed: int, kinds: Sequence[str], nodes: Sequence[int]) -> Iterator[Fault]:
    """Endless rounds, each with every kind once. Nothing but the arguments decides them."""
    chance = random.Random(seed)
    while True:
        for kind in chance.sample(kinds, len(kinds)):
            seconds = chance.uniform(*KINDS[kind].seconds)
            yield Fault(kind, chance.sample(nodes, len(nodes)), seconds, chance.random() < 0.5)
