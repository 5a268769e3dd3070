package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

var franzCodecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

var franzStyles = map[string][]kgo.Opt{
	"eager":       {kgo.Balancers(kgo.RangeBalancer())},
	"cooperative": {kgo.Balancers(kgo.CooperativeStickyBalancer())},
	"consumer":    {kgo.ServerSideBalancer()},
}

type franz struct {
	address string
	admin   *kadm.Client
}

func newFranz(address string) franz {
	return franz{address, kadm.NewClient(franzClient(address))}
}

func franzClient(address string, options ...kgo.Opt) *kgo.Client {
	options = append(options, kgo.SeedBrokers(address))
	return must(kgo.NewClient(append(options, franzSecurity()...)...))
}

func (f franz) produce(records iter.Seq2[string, record]) []int64 {
	producers := map[string]*kgo.Client{}
	var sent []*kgo.Record
	for codec, r := range records {
		if producers[codec] == nil {
			producers[codec] = franzClient(f.address,
				kgo.ProducerBatchCompression(franzCodecs[codec]),
				kgo.RecordPartitioner(kgo.ManualPartitioner()))
		}
		message := &kgo.Record{
			Topic: r.topic, Partition: r.index, Timestamp: r.timestamp, Key: r.key, Value: r.value,
		}
		for _, h := range r.headers {
			message.Headers = append(message.Headers, kgo.RecordHeader{Key: h.name, Value: h.value})
		}
		producers[codec].Produce(context.Background(), message,
			func(_ *kgo.Record, err error) { check(err) })
		sent = append(sent, message)
	}
	for _, producer := range producers {
		check(producer.Flush(context.Background()))
	}
	var offsets []int64
	for _, message := range sent {
		offsets = append(offsets, message.Offset)
	}
	return offsets
}

func (f franz) consume(partitions []partition, out chan<- record) {
	starts := map[string]map[int32]kgo.Offset{}
	for _, p := range partitions {
		if starts[p.topic] == nil {
			starts[p.topic] = map[int32]kgo.Offset{}
		}
		starts[p.topic][p.index] = kgo.NewOffset().AtStart()
	}
	consumer := franzClient(f.address, kgo.ConsumePartitions(starts))
	for {
		fetches := consumer.PollFetches(context.Background())
		check(fetches.Err())
		fetches.EachRecord(func(m *kgo.Record) { out <- franzRecord(m) })
	}
}

func (f franz) member(ctx context.Context, as membership) {
	options := append(franzStyles[as.style],
		kgo.ConsumerGroup(as.group),
		kgo.ConsumeTopics(as.topic),
		kgo.AutoCommitInterval(200*time.Millisecond),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, got map[string][]int32) {
			report("assigned", got)
		}),
		kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, got map[string][]int32) {
			report("revoked", got)
		}))
	if as.instance != "" {
		options = append(options, kgo.InstanceID(as.instance))
	}
	consumer := franzClient(f.address, options...)
	defer consumer.Close()
	for ctx.Err() == nil {
		fetches := consumer.PollFetches(ctx)
		fetches.EachRecord(func(m *kgo.Record) { fmt.Println("read", franzRecord(m).line()) })
		// A session ends with its coordinator's process, and the library joins again.
		var rejoining *kgo.ErrGroupSession
		if ctx.Err() == nil && !errors.As(fetches.Err(), &rejoining) {
			check(fetches.Err())
		}
	}
}

func franzRecord(m *kgo.Record) record {
	r := record{partition{m.Topic, m.Partition}, m.Offset, m.Timestamp, m.Key, m.Value, nil}
	for _, h := range m.Headers {
		r.headers = append(r.headers, header{h.Key, h.Value})
	}
	return r
}

func (f franz) offsetForTime(at partition, timestamp int64) int64 {
	listed := must(f.admin.ListOffsetsAfterMilli(context.Background(), timestamp, at.topic))
	check(listed.Error())
	found := listed[at.topic][at.index]
	// Where no record is that late, kadm substitutes the end offset, which has no timestamp.
	if found.Timestamp < 0 {
		return -1
	}
	return found.Offset
}

func (f franz) createTopic(topic string, partitions int32) int16 {
	_, err := f.admin.CreateTopic(context.Background(), partitions, -1, nil, topic)
	return franzErrorCode(err)
}

func (f franz) deleteTopic(topic string) int16 {
	_, err := f.admin.DeleteTopic(context.Background(), topic)
	return franzErrorCode(err)
}

func franzErrorCode(err error) int16 {
	var refusal *kerr.Error
	if errors.As(err, &refusal) {
		return refusal.Code
	}
	check(err)
	return 0
}
