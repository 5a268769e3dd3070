// Command client is the client program for franz-go and sarama. Its first argument names the
// library; docs/testing.md has the contract for the rest.
package main

import (
	"context"
	"fmt"
	"iter"
	"log"
	"os"

	"github.com/IBM/sarama"
)

type partition struct {
	topic string
	index int32
}

type membership struct {
	group, topic, style string
	// instance is empty unless the member is static.
	instance string
}

// library is what the contract needs of a client. Every failure ends the program.
type library interface {
	// produce sends each record with its codec, and returns the acknowledged offsets.
	produce(records iter.Seq2[string, record]) []int64
	// consume reads from the earliest offsets, without end.
	consume(partitions []partition, out chan<- record)
	// offsetForTime returns -1 if no record is that late.
	offsetForTime(at partition, timestamp int64) int64
	// createTopic and deleteTopic return Kafka's error code.
	createTopic(topic string, partitions int32) int16
	deleteTopic(topic string) int16
	// member reads in a group and commits automatically, until the context ends.
	member(ctx context.Context, as membership)
}

func main() {
	client := open(os.Args[1], os.Args[3])
	switch command := os.Args[2]; command {
	case "produce":
		for _, offset := range client.produce(inputRecords) {
			fmt.Println(offset)
		}
	case "consume":
		consume(client)
	case "offsets":
		for line := range inputLines {
			fmt.Println(client.offsetForTime(parsePartition(line), number(line[2])))
		}
	case "create":
		for line := range inputLines {
			fmt.Println(client.createTopic(line[0], int32(number(line[1]))))
		}
	case "delete":
		for line := range inputLines {
			fmt.Println(client.deleteTopic(line[0]))
		}
	case "member":
		member(client)
	default:
		log.Fatalf("unknown command %s", command)
	}
}

func open(name, address string) library {
	switch name {
	case "franz-go":
		return newFranz(address)
	case "sarama":
		return newSarama(address, func(*sarama.Config) {})
	case "sarama-newest":
		return newSarama(address, func(config *sarama.Config) {
			config.Version = sarama.MaxVersion
			config.Producer.Idempotent = true
			config.Producer.RequiredAcks = sarama.WaitForAll
			config.Net.MaxOpenRequests = 1
		})
	}
	log.Fatalf("unknown library %s", name)
	return nil
}

func consume(client library) {
	var partitions []partition
	var count int64
	for line := range inputLines {
		partitions = append(partitions, parsePartition(line))
		count += number(line[2])
	}
	records := make(chan record)
	go client.consume(partitions, records)
	for range count {
		fmt.Println((<-records).line())
	}
}

func member(client library) {
	next, _ := iter.Pull(inputLines)
	line, _ := next()
	line = append(line, "")
	ctx, leave := context.WithCancel(context.Background())
	go func() {
		next()
		leave()
	}()
	client.member(ctx, membership{line[0], line[1], line[2], line[3]})
}

// report says that partitions are assigned or revoked.
func report(event string, partitions map[string][]int32) {
	for topic, indexes := range partitions {
		for _, index := range indexes {
			fmt.Println(event, topic, index)
		}
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
