package client_test

import (
	"context"
	"fmt"
	"log"

	"github.com/spillway/spillway/client"
	"github.com/spillway/spillway/message"
)

func Example() {
	c, err := client.Dial(context.Background(), "tcp://127.0.0.1:7700", client.Options{Name: "blotter"})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	prices, err := c.Subscribe(client.Request{Patterns: []string{"md.xnas.*"}, MaxRate: 10}, func(d *message.Delivery) {
		switch {
		case d.Notice == message.NoticeStale:
			fmt.Println(d.Topic, "is stale:", d.Cause)
		case d.Notice != 0:
			fmt.Println(d.Notice, d.Topic)
		case d.Kind == message.Delete:
			fmt.Println(d.Topic, "has gone")
		default:
			// Fields is the whole record, and Changed is the part that is new.
			fmt.Println(d.Topic, d.Fields.Get("bid"), d.Fields.Get("ask"), d.Stale)
		}
	})
	if err != nil {
		log.Print(err)
		return
	}
	<-prices.Done()
	log.Print(prices.Err())
}
