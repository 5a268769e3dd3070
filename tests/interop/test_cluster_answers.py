"""Three Bobbin nodes answer raw requests as three Kafka nodes do, also when one is down."""

from tests.harness import batches, requests, topology
from tests.harness.protocol import RefusedError, call, wait_for

SETTINGS = {
    "replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
    "auto.leader.rebalance.enable": "false",
}

NOT_LEADER_OR_FOLLOWER, NOT_ENOUGH_REPLICAS, FENCED_LEADER_EPOCH = 6, 19, 74


class Story:
    """Asks nodes about partition 0 of a topic. An answer is its fields, or an error code."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.answers = {}

    def ask(self, node, request, read):
        try:
            return read(call(self.cluster[node].address, request))
        except RefusedError as refusal:
            return refusal.code

    def produce(self, node, topic, value, acks=-1):
        request = requests.produce(topic, 0, batches.batch(value), acks)
        return self.ask(node, request, lambda reply: {"offset": reply.number("q")})

    def fetch(self, node, topic, offset=0, **options):
        def read(reply):
            fields = {name: reply.number("q") for name in ("watermark", "stable", "start")}
            reply.array(lambda: reply.skip("qq"))
            fields["preferred"] = reply.number("i")
            records = batches.entries(reply.sized())
            return fields | {"records": [(r.offset, r.leader_epoch, r.value) for r in records]}

        answer = self.ask(node, requests.fetch_from_replica(topic, 0, offset, **options), read)
        # A reply may stop short of the high watermark.
        if isinstance(answer, dict) and (records := answer["records"]):
            records += self.fetch(node, topic, records[-1][0] + 1, **options)["records"]
        return answer

    def latest(self, node, topic):
        request = requests.list_offsets(topic, [0], requests.LATEST)
        return self.ask(node, request, lambda reply: [reply.number("q"), reply.number("q")])

    def epoch_end(self, node, topic, epoch, current=-1):
        request = requests.offset_for_leader_epoch(topic, 0, epoch, current)
        return self.ask(node, request, lambda reply: [reply.number(each) for each in "iiq"])

    def partition(self, node, topic):
        found = topology.describe(self.cluster[node].address).topics[topic][0]
        return found.leader, found.leader_epoch, found.replicas, sorted(found.in_sync)

    def wait_for_watermark(self, node, topic, offset):
        def reached():
            answer = self.fetch(node, topic)
            return isinstance(answer, dict) and answer["watermark"] == offset

        wait_for(reached, f"node {node} to have {topic} up to {offset}")

    def note(self, when, **answers):
        self.answers |= {f"{when}: {name}": answer for name, answer in answers.items()}

    def note_reads(self, when, node, topic):
        self.note(
            when,
            metadata=self.partition(node, topic),
            fetch=self.fetch(node, topic),
            # Without a rack, a follower's answer to this is one of the deliberate differences.
            fetch_past_the_end=self.fetch(node, topic, 99, rack="z"),
            fetch_in_epoch_0=self.fetch(node, topic, leader_epoch=0),
            fetch_in_a_future_epoch=self.fetch(node, topic, leader_epoch=99),
            fetch_from_rack_b=self.fetch(node, topic, rack="b"),
            fetch_from_an_unknown_rack=self.fetch(node, topic, rack="z"),
            old_fetch=self.ask(node, requests.fetch(topic, 0, 0, 1), lambda _: "served"),
            latest=self.latest(node, topic),
            end_of_epoch_0=self.epoch_end(node, topic, 0),
            end_of_epoch_1=self.epoch_end(node, topic, 1),
            end_asked_in_epoch_0=self.epoch_end(node, topic, 0, current=0),
            producers=self.ask(node, requests.describe_producers(topic, [0]), lambda _: "served"),
            delete=self.ask(node, requests.delete_records(topic, [0], 0), lambda _: "served"),
        )


def tell(cluster):
    """Node 3 leads `moving`, follows `strict`, and has no part in `pair`. Then it dies."""
    story = Story(cluster)
    cluster.create_assigned_topic("moving", [[3, 1, 2]])
    cluster.create_assigned_topic("strict", [[1, 2, 3]], {"min.insync.replicas": "3"})
    cluster.create_assigned_topic("pair", [[1, 2]])
    for value in (b"one", b"two"):
        story.note(value, moving=story.produce(3, "moving", value))
        story.note(value, strict=story.produce(1, "strict", value))
    for node in (1, 2):
        story.wait_for_watermark(node, "moving", 2)
    # A leader sends a consumer only to a follower that it knows to have the offset.
    wait_for(lambda: story.fetch(3, "moving", rack="b")["preferred"] == 2, "a redirection")
    story.note_reads("leader", 3, "moving")
    story.note_reads("follower", 1, "moving")
    story.note("follower", produce=story.produce(1, "moving", b"refused"))
    story.note_reads("no replica", 3, "pair")
    story.note("no replica", produce=story.produce(3, "pair", b"refused"))

    cluster[3].kill()
    wait_for(lambda: story.produce(1, "moving", b"three") != NOT_LEADER_OR_FOLLOWER, "a leader")
    story.wait_for_watermark(2, "moving", 3)
    story.note_reads("new leader", 1, "moving")
    story.note_reads("its follower", 2, "moving")

    wait_for(lambda: story.partition(1, "strict")[-1] == [1, 2], "a smaller in-sync set")
    story.note("too few", acks_all=story.produce(1, "strict", b"refused"))
    story.note("too few", acks_1=story.produce(1, "strict", b"hidden", acks=1))
    story.note_reads("too few", 1, "strict")

    cluster.start(3)
    cluster.wait_until_whole()
    story.wait_for_watermark(1, "strict", 3)
    story.wait_for_watermark(3, "moving", 3)
    story.note("enough again", acks_all=story.produce(1, "strict", b"four"))
    story.note("enough again", fetch=story.fetch(1, "strict"))
    story.note_reads("old leader", 3, "moving")
    return story.answers


def test_answers_on_a_follower_after_a_failover_and_with_too_few_replicas_equal_kafkas(brokers):
    with brokers.kafka_cluster(racks="abc", settings=SETTINGS) as cluster:
        kafka = tell(cluster)
    assert kafka["follower: produce"] == NOT_LEADER_OR_FOLLOWER
    assert kafka["new leader: fetch_in_epoch_0"] == FENCED_LEADER_EPOCH
    assert kafka["too few: acks_all"] == NOT_ENOUGH_REPLICAS
    assert kafka["too few: fetch"]["records"] == [(0, 0, b"one"), (1, 0, b"two")]

    with brokers.bobbin_cluster(cores=1, racks="abc", settings=SETTINGS) as cluster:
        bobbin = tell(cluster)
    different = [f"{k}: {bobbin[k]}\n  not {kafka[k]}" for k in kafka if bobbin[k] != kafka[k]]
    assert not different, "\n".join(different)
