package main

import (
	"bufio"
	"encoding/hex"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// A longer input line ends the program.
const maxLineBytes = 16 << 20

type header struct {
	name  string
	value []byte
}

// In a record, nil bytes are null and differ from empty ones.
type record struct {
	partition
	offset     int64
	timestamp  time.Time
	key, value []byte
	headers    []header
}

func (r record) line() string {
	line := fmt.Sprintf("%s %d %d %d %s %s",
		r.topic, r.index, r.offset, r.timestamp.UnixMilli(), field(r.key), field(r.value))
	for _, h := range r.headers {
		line += " " + h.name + " " + field(h.value)
	}
	return line
}

func inputLines(yield func([]string) bool) {
	input := bufio.NewScanner(os.Stdin)
	input.Buffer(nil, maxLineBytes)
	for input.Scan() && yield(strings.Fields(input.Text())) {
	}
	check(input.Err())
}

func inputRecords(yield func(string, record) bool) {
	for line := range inputLines {
		r := record{
			partition: parsePartition(line[1:]),
			timestamp: time.UnixMilli(number(line[4])),
			key:       parseBytes(line[5]),
			value:     parseBytes(line[6]),
		}
		for i := 7; i < len(line); i += 2 {
			r.headers = append(r.headers, header{line[i], parseBytes(line[i+1])})
		}
		if !yield(line[0], r) {
			return
		}
	}
}

func parsePartition(line []string) partition {
	return partition{line[0], int32(number(line[1]))}
}

func number(field string) int64 {
	return must(strconv.ParseInt(field, 10, 64))
}

func field(data []byte) string {
	if data == nil {
		return "-"
	}
	return "x" + hex.EncodeToString(data)
}

func parseBytes(field string) []byte {
	if field == "-" {
		return nil
	}
	return must(hex.AppendDecode([]byte{}, []byte(field[1:])))
}
