package message_test

import (
	"fmt"
	"log"

	"github.com/spillway/spillway/message"
)

func ExampleRecord() {
	quote := message.Record{
		{Name: "bid", Value: message.Dec(18750, -2)},
		{Name: "bid_size", Value: message.Int(300)},
	}
	bid, _ := quote.Get("bid").Decimal()
	fmt.Println(bid, quote)
	// Output: 187.50 {"bid":187.50,"bid_size":300}
}

func ExampleEscape() {
	topic := "md.xnys." + message.Escape("BRK.B")
	fmt.Println(topic, message.Match("md.*.*", topic))
	// Output: md.xnys.BRK%2EB true
}

func ExampleJSONParser() {
	var parser message.JSONParser
	var d message.Delivery
	if err := parser.Parse([]byte(`{"topic":"fx.EURUSD","kind":"update","fields":{"bid":1.08410,"ask":null}}`), &d); err != nil {
		log.Fatal(err)
	}
	fmt.Println(d.Topic, d.Kind, d.Fields.Get("bid"), d.Fields.Get("ask").IsNull())
	// Output: fx.EURUSD update 1.08410 true
}
