package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

type saramaLibrary struct {
	addresses []string
	configure func(*sarama.Config)
	client    sarama.Client
}

func newSarama(address string, configure func(*sarama.Config)) saramaLibrary {
	s := saramaLibrary{addresses: []string{address}, configure: configure}
	s.client = must(sarama.NewClient(s.addresses, s.config()))
	return s
}

func (s saramaLibrary) config() *sarama.Config {
	config := sarama.NewConfig()
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.Return.Successes = true
	config.Consumer.Return.Errors = true
	s.configure(config)
	return config
}

func (s saramaLibrary) produce(records iter.Seq2[string, record]) []int64 {
	producers := map[string]sarama.AsyncProducer{}
	var unacknowledged sync.WaitGroup
	var sent []*sarama.ProducerMessage
	for codec, r := range records {
		if producers[codec] == nil {
			producers[codec] = s.producer(codec, &unacknowledged)
		}
		message := &sarama.ProducerMessage{
			Topic: r.topic, Partition: r.index, Timestamp: r.timestamp,
			Key: sarama.ByteEncoder(r.key), Value: sarama.ByteEncoder(r.value),
		}
		for _, h := range r.headers {
			message.Headers = append(message.Headers,
				sarama.RecordHeader{Key: []byte(h.name), Value: h.value})
		}
		unacknowledged.Add(1)
		producers[codec].Input() <- message
		sent = append(sent, message)
	}
	unacknowledged.Wait()
	var offsets []int64
	for _, message := range sent {
		offsets = append(offsets, message.Offset)
	}
	return offsets
}

func (s saramaLibrary) producer(codec string, unacknowledged *sync.WaitGroup) sarama.AsyncProducer {
	config := s.config()
	check(config.Producer.Compression.UnmarshalText([]byte(codec)))
	producer := must(sarama.NewAsyncProducer(s.addresses, config))
	go func() {
		for {
			select {
			case <-producer.Successes():
				unacknowledged.Done()
			case err := <-producer.Errors():
				check(err)
			}
		}
	}()
	return producer
}

func (s saramaLibrary) consume(partitions []partition, out chan<- record) {
	consumer := must(sarama.NewConsumerFromClient(s.client))
	// In parallel, since a partition that joins later waits for the others' long poll.
	for _, p := range partitions {
		go func() {
			reader := must(consumer.ConsumePartition(p.topic, p.index, sarama.OffsetOldest))
			go func() { check(<-reader.Errors()) }()
			for m := range reader.Messages() {
				out <- saramaRecord(m)
			}
		}()
	}
}

// member is always eager, with the range assignor.
func (s saramaLibrary) member(ctx context.Context, as membership) {
	config := s.config()
	config.Consumer.Return.Errors = false
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Interval = 200 * time.Millisecond
	config.Consumer.Group.InstanceId = as.instance
	group := must(sarama.NewConsumerGroup(s.addresses, as.group, config))
	for ctx.Err() == nil {
		// Joining again, as after a broker's restart, is left to the application.
		if err := group.Consume(ctx, []string{as.topic}, saramaSession{}); err != nil {
			log.Print(err)
			time.Sleep(config.Consumer.Group.Rebalance.Retry.Backoff)
		}
	}
	check(group.Close())
}

type saramaSession struct{}

func (saramaSession) Setup(session sarama.ConsumerGroupSession) error {
	report("assigned", session.Claims())
	return nil
}

func (saramaSession) Cleanup(session sarama.ConsumerGroupSession) error {
	report("revoked", session.Claims())
	return nil
}

func (saramaSession) ConsumeClaim(
	session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim,
) error {
	for m := range claim.Messages() {
		fmt.Println("read", saramaRecord(m).line())
		session.MarkMessage(m, "")
	}
	return nil
}

func saramaRecord(m *sarama.ConsumerMessage) record {
	r := record{partition{m.Topic, m.Partition}, m.Offset, m.Timestamp, m.Key, m.Value, nil}
	for _, h := range m.Headers {
		r.headers = append(r.headers, header{string(h.Key), h.Value})
	}
	return r
}

func (s saramaLibrary) offsetForTime(at partition, timestamp int64) int64 {
	return must(s.client.GetOffset(at.topic, at.index, timestamp))
}

func (s saramaLibrary) createTopic(topic string, partitions int32) int16 {
	detail := &sarama.TopicDetail{NumPartitions: partitions, ReplicationFactor: -1}
	return saramaErrorCode(s.admin().CreateTopic(topic, detail, false))
}

func (s saramaLibrary) deleteTopic(topic string) int16 {
	return saramaErrorCode(s.admin().DeleteTopic(topic))
}

func (s saramaLibrary) admin() sarama.ClusterAdmin {
	return must(sarama.NewClusterAdminFromClient(s.client))
}

func saramaErrorCode(err error) int16 {
	var refusal sarama.KError
	if errors.As(err, &refusal) {
		return int16(refusal)
	}
	check(err)
	return 0
}
