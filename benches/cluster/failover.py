"""How long writes stop when a node is killed or cut off."""

import random
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from tests.interop.steady import LIBRARIES, Workload

from ..loads import Figure
from ..measure import Figures
from .probe import write_to_each
from .rig import ClusterLoad, Rig, Setup

_FEW, _MANY = 12, 3000
_MAX_RUNS = 2

# The stock producers write to this many partitions, each of them every 60 ms or so.
_WATCHED = 12
_PAUSE_MS = 5

# Lets the cluster and the producers come to rest between faults.
_CALM_S = 1


@dataclass(frozen=True)
class _Fault:
    key: str
    label: str
    kills: bool
    hits_controller: bool

    @property
    def target_s(self) -> int:
        return 2 if self.kills else 4


_KILL = _Fault("kill", "kill -9 of a node", kills=True, hits_controller=False)
_CUT = _Fault("cut", "a node cut off", kills=False, hits_controller=False)
_FAULTS = (
    _CUT,
    _Fault("cut_controller", "the quorum's leader cut off", kills=False, hits_controller=True),
    _KILL,
    _Fault("kill_controller", "kill -9 of the quorum's leader", kills=True, hits_controller=True),
)


def _measure(
    rig: Rig, size: int, faults: Sequence[_Fault], watched: Sequence[_Fault], runs: int
) -> Iterator[Figures]:
    topic = rig.create(size)
    addresses = [node.address for node in rig.cluster.nodes.values()]
    sample = random.Random(0).sample(range(size), _WATCHED)
    # Most of Kafka's time is its session timeout, and each of its restarts takes long.
    for _ in range(1 if rig.is_kafka else min(runs, rig.plan.runs)):
        figures: Figures = {}
        for fault in faults:
            rig.cluster.wait_until_whole(preferred=True)
            for _ in range(1 + rig.plan.warm_up_runs):
                write_to_each(addresses, topic, range(size))
            with Workload(rig.cluster.directory, rig.cluster.bootstrap, topic) as workload:
                for library in LIBRARIES if fault in watched else ():
                    workload.produce(library, sample, pause_ms=_PAUSE_MS)
                workload.wait_for_acks()
                time.sleep(_CALM_S)
                figures |= _inject(rig, workload, fault)
            rig.cluster.start()
        yield figures
    rig.cluster.wait_until_whole()


def _inject(rig: Rig, workload: Workload, fault: _Fault) -> Figures:
    cluster, network = rig.cluster, rig.cluster.network
    assert network
    controller = cluster.quorum().leader
    victim = controller if fault.hits_controller else min(cluster.nodes.keys() - {controller})
    survivors = [node.address for number, node in cluster.nodes.items() if number != victim]
    partitions = cluster.topology().topics[workload.topic]
    led = {index for index, each in partitions.items() if each.leader == victim}

    began = time.time()
    if fault.kills:
        cluster[victim].kill()
    else:
        network.isolate(victim)
        # The rule takes effect as its command ends, and a kill as it begins.
        began = time.time()
    in_force_ms = int(time.time() * 1000) + 1
    with ThreadPoolExecutor(2) as threads:
        probe = partial(write_to_each, survivors, workload.topic)
        times = threads.map(probe, (led, partitions.keys() - led))
        resumed = dict(zip(("led", "followed"), times, strict=True))
    for library, producer in zip(LIBRARIES, workload.producers, strict=False):
        resumed[library] = max(producer.wait_for_acks(in_force_ms).values()) / 1000
    network.heal()
    print(f"{fault.label}: {max(resumed.values()) - began:.2f} s at most", file=sys.stderr)
    return {f"{fault.key}_{who}_s": when - began for who, when in resumed.items()}


def _probe_figures(fault: _Fault) -> list[Figure]:
    return [
        Figure(
            f"{fault.key}_{role}_s", f"{fault.label}: those it {role}, s", max_value=fault.target_s
        )
        for role in ("led", "followed")
    ]


def _producer_figures(fault: _Fault) -> list[Figure]:
    return [
        Figure(f"{fault.key}_{library}_s", f"{fault.label}: default {library} producer, s")
        for library in LIBRARIES
    ]


def _failover(name: str, size: int) -> ClusterLoad:
    # After a cut, a default producer waits out its own timeout. `CUT_OFF` shows that once.
    watched = [fault for fault in _FAULTS if fault.kills]
    figures = [
        figure
        for fault in _FAULTS
        for figure in _probe_figures(fault) + (_producer_figures(fault) if fault in watched else [])
    ]
    return ClusterLoad(
        name,
        f"writes resume on {size:,} partitions",
        tuple(figures),
        setup=Setup.FAULTY,
        run=partial(_measure, size=size, faults=_FAULTS, watched=watched, runs=_MAX_RUNS),
    )


FAILOVER = _failover("failover", _FEW)
FAILOVER_MANY = _failover(f"failover-{_MANY}", _MANY)

CUT_OFF = ClusterLoad(
    "cut-off",
    f"default producers resume on {_FEW} partitions",
    tuple(_producer_figures(_CUT)),
    setup=Setup.FAULTY,
    run=partial(_measure, size=_FEW, faults=[_CUT], watched=[_CUT], runs=1),
    is_long=True,
)
