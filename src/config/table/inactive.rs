//! The keys of a Kafka 4.4 broker that are accepted and have no effect.

use super::InactiveGroup;

pub const INACTIVE: &[InactiveGroup] = &[
    InactiveGroup {
        reason: "The kernel sizes socket buffers.",
        names: "
            socket.receive.buffer.bytes socket.send.buffer.bytes",
    },
    InactiveGroup {
        reason: "They choose among Java's implementations of TLS.",
        names: "
            ssl.keymanager.algorithm ssl.provider ssl.secure.random.implementation
            ssl.trustmanager.algorithm",
    },
    InactiveGroup {
        reason: "Each core does its own work on one thread, within `memory.bytes`.",
        names: "
            fetch.purgatory.purge.interval.requests producer.purgatory.purge.interval.requests
            queued.max.request.bytes queued.max.requests",
    },
    InactiveGroup {
        reason: "There are no share groups.",
        names: "
            group.share.assignors group.share.delivery.count.limit
            group.share.dlq.manager.class.name group.share.heartbeat.interval.ms
            group.share.initialize.retry.interval.ms group.share.max.assignment.interval.ms
            group.share.max.delivery.count.limit group.share.max.heartbeat.interval.ms
            group.share.max.partition.max.record.locks group.share.max.record.lock.duration.ms
            group.share.max.session.timeout.ms group.share.max.share.sessions group.share.max.size
            group.share.min.assignment.interval.ms group.share.min.delivery.count.limit
            group.share.min.heartbeat.interval.ms group.share.min.partition.max.record.locks
            group.share.min.record.lock.duration.ms group.share.min.session.timeout.ms
            group.share.partition.max.record.locks group.share.persister.class.name
            group.share.record.lock.duration.ms group.share.session.timeout.ms
            share.coordinator.append.linger.ms
            share.coordinator.cold.partition.snapshot.interval.ms
            share.coordinator.load.buffer.size
            share.coordinator.snapshot.update.records.per.snapshot
            share.coordinator.state.topic.compression.codec share.coordinator.state.topic.min.isr
            share.coordinator.state.topic.num.partitions
            share.coordinator.state.topic.prune.interval.ms
            share.coordinator.state.topic.replication.factor
            share.coordinator.state.topic.segment.bytes share.coordinator.threads
            share.coordinator.write.timeout.ms share.fetch.purgatory.purge.interval.requests",
    },
    InactiveGroup {
        reason: "There are no streams groups.",
        names: "
            group.streams.acceptable.recovery.lag group.streams.assignors
            group.streams.heartbeat.interval.ms group.streams.initial.rebalance.delay.ms
            group.streams.max.assignment.interval.ms group.streams.max.heartbeat.interval.ms
            group.streams.max.session.timeout.ms group.streams.max.size
            group.streams.max.standby.replicas group.streams.max.warmup.replicas
            group.streams.min.assignment.interval.ms group.streams.min.heartbeat.interval.ms
            group.streams.min.session.timeout.ms group.streams.min.task.offset.interval.ms
            group.streams.num.standby.replicas group.streams.num.warmup.replicas
            group.streams.rack.aware.assignment.tags group.streams.session.timeout.ms
            group.streams.task.offset.interval.ms group.streams.topology.description.plugin.class",
    },
    InactiveGroup {
        reason: "They tune how Kafka's group coordinator does its work. Here both protocols are \
            always on, patterns follow the topics at once, and commits share the journal's flush.",
        names: "
            group.consumer.max.assignment.interval.ms group.consumer.min.assignment.interval.ms
            group.consumer.regex.refresh.interval.ms group.coordinator.append.linger.ms
            group.coordinator.background.threads group.coordinator.rebalance.protocols
            group.coordinator.threads offsets.commit.timeout.ms offsets.load.buffer.size
            offsets.topic.compression.codec",
    },
    InactiveGroup {
        reason: "Transaction coordinators wait for markers, load their logs and expire ids by themselves.",
        names: "
            add.partitions.to.txn.retry.backoff.max.ms add.partitions.to.txn.retry.backoff.ms
            transaction.remove.expired.transaction.cleanup.interval.ms
            transaction.state.log.load.buffer.size",
    },
    InactiveGroup {
        reason: "There is no two-phase commit.",
        names: "transaction.two.phase.commit.enable",
    },
    InactiveGroup {
        reason: "There is no tiered storage.",
        names: "
            remote.log.index.file.cache.ttl.ms remote.log.manager.copy.quota.window.num
            remote.log.manager.copy.quota.window.size.seconds
            remote.log.manager.fetch.quota.window.num
            remote.log.manager.fetch.quota.window.size.seconds remote.log.manager.task.interval.ms
            remote.log.manager.task.retry.backoff.max.ms remote.log.manager.task.retry.backoff.ms
            remote.log.manager.task.retry.jitter remote.log.manager.thread.pool.size
            remote.log.metadata.* remote.log.reader.max.pending.tasks
            remote.log.storage.manager.class.name remote.log.storage.manager.class.path
            remote.log.storage.manager.impl.prefix remote.log.storage.system.enable rlmm.config.*
            rsm.config.*",
    },
    InactiveGroup {
        reason: "There is no Kerberos, and there are no delegation tokens or Java providers.",
        names: "
            delegation.token.expiry.check.interval.ms delegation.token.expiry.time.ms
            delegation.token.max.lifetime.ms delegation.token.secret.key sasl.kerberos.kinit.cmd
            sasl.kerberos.min.time.before.relogin sasl.kerberos.principal.to.local.rules
            sasl.kerberos.service.name sasl.kerberos.ticket.renew.jitter
            sasl.kerberos.ticket.renew.window.factor security.providers",
    },
    InactiveGroup {
        reason: "A node reads its own token from a file or gets it with a client secret, and \
            replaces it halfway through its life. Scopes grant nothing.",
        names: "
            sasl.login.connect.timeout.ms sasl.login.read.timeout.ms
            sasl.login.refresh.buffer.seconds sasl.login.refresh.min.period.seconds
            sasl.login.refresh.window.factor sasl.login.refresh.window.jitter
            sasl.login.retry.backoff.max.ms sasl.login.retry.backoff.ms
            sasl.oauthbearer.assertion.algorithm sasl.oauthbearer.assertion.claim.aud
            sasl.oauthbearer.assertion.claim.exp.seconds sasl.oauthbearer.assertion.claim.iss
            sasl.oauthbearer.assertion.claim.jti.include sasl.oauthbearer.assertion.claim.nbf.seconds
            sasl.oauthbearer.assertion.claim.sub sasl.oauthbearer.assertion.file
            sasl.oauthbearer.assertion.private.key.file
            sasl.oauthbearer.assertion.private.key.passphrase
            sasl.oauthbearer.assertion.template.file sasl.oauthbearer.scope.claim.name",
    },
    InactiveGroup {
        reason: "Replication throttles keep their own windows, and `controller_mutation_rate` is not offered.",
        names: "
            alter.log.dirs.replication.quota.window.num
            alter.log.dirs.replication.quota.window.size.seconds
            controller.quota.window.num controller.quota.window.size.seconds replication.quota.window.num
            replication.quota.window.size.seconds",
    },
    InactiveGroup {
        reason: "Retention and DeleteRecords keep their own time.",
        names: "delete.records.purgatory.purge.interval.requests log.initial.task.delay.ms",
    },
    InactiveGroup {
        reason: "Leaders stream records to their followers as they arrive, paced by credits.",
        names: "
            num.replica.alter.log.dirs.threads replica.fetch.backoff.ms replica.fetch.max.bytes
            replica.fetch.min.bytes replica.fetch.response.max.bytes replica.fetch.wait.max.ms
            replica.high.watermark.checkpoint.interval.ms replica.socket.receive.buffer.bytes
            replica.socket.timeout.ms",
    },
    InactiveGroup {
        reason: "The quorum, the controller and the links between nodes keep their own times and sizes.",
        names: "
            controller.performance.always.log.threshold.ms controller.performance.sample.period.ms
            controller.quorum.append.linger.ms
            controller.quorum.election.backoff.max.ms controller.quorum.election.timeout.ms
            controller.quorum.fetch.max.bytes controller.quorum.fetch.snapshot.max.bytes
            controller.quorum.request.timeout.ms
            controller.quorum.retry.backoff.ms controller.socket.timeout.ms early.start.listeners
            initial.broker.registration.timeout.ms request.timeout.ms
            socket.connection.setup.timeout.max.ms socket.connection.setup.timeout.ms
            unclean.leader.election.interval.ms",
    },
    InactiveGroup {
        reason: "Storage and the metadata log keep their own sizes and schedules.",
        names: "
            internal.metadata.delete.delay.millis internal.metadata.log.segment.bytes
            internal.metadata.max.batch.size.in.bytes log.dir.failure.timeout.ms
            log.flush.offset.checkpoint.interval.ms log.flush.start.offset.checkpoint.interval.ms
            metadata.log.max.record.bytes.between.snapshots metadata.log.max.snapshot.interval.ms
            metadata.log.segment.bytes metadata.log.segment.ms metadata.max.idle.interval.ms
            metadata.max.retention.bytes metadata.max.retention.ms
            producer.id.expiration.check.interval.ms",
    },
    InactiveGroup {
        reason: "Java plug-ins cannot run here; metrics are served on `metrics.listener`.",
        names: "
            config.providers.* kafka.csv.metrics.dir kafka.csv.metrics.reporter.enabled
            kafka.metrics.polling.interval.secs kafka.metrics.reporters metrics.context.*
            metrics.jmx.exclude metrics.jmx.include metrics.num.samples metrics.recording.level
            metrics.sample.window.ms",
    },
    InactiveGroup {
        reason: "They tune requests or start-up steps that are not offered.",
        names: "
            server.max.startup.time.ms telemetry.max.bytes unstable.api.versions.enable
            unstable.feature.versions.enable",
    },
];
