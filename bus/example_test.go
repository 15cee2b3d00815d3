package bus_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/spillway/spillway/bus"
	"github.com/spillway/spillway/message"
)

// A feed handler publishes quotes and trades, and says when it has lost the exchange.
func ExamplePublisher() {
	p, err := bus.NewPublisher(bus.Config{}) // on loopback; name an Interface to reach the LAN
	if err != nil {
		log.Fatal(err)
	}
	symbol := message.Escape("BRK.B")
	quote, trades := "md.xnys."+symbol, "trades.xnys."+symbol

	err = errors.Join(
		p.Image(quote, message.Record{
			{Name: "bid", Value: message.Dec(41210, -2)},
			{Name: "ask", Value: message.Dec(41215, -2)},
		}),
		p.Update(quote, message.Record{{Name: "bid", Value: message.Dec(41212, -2)}}),
		p.Event(trades, message.Record{
			{Name: "price", Value: message.Dec(41215, -2)},
			{Name: "size", Value: message.Int(300)},
		}),

		p.MarkStale("md.xnys.>"), // the exchange's connection has broken
		p.MarkLive("md.xnys.>"),  // it is back, and all that was missed has been published

		p.Close(), // stays a moment to repair losses
	)
	if err != nil {
		log.Fatal(err)
	}
}

// A program on the LAN follows some quotes until it is interrupted.
func ExampleSubscribe() {
	subscription, err := bus.Subscribe(bus.Config{}, []string{"md.xnys.>"}, func(d *message.Delivery) {
		switch d.Notice {
		case message.NoticeSnapshotEnd:
			fmt.Println("all current values have come")
		case message.NoticeStale:
			fmt.Println(d.Topic, "is stale:", d.Cause)
		case message.NoticeLive:
			fmt.Println(d.Topic, "is live again")
		case message.NoticeGap:
			fmt.Println("messages were missed:", d.Cause)
		default: // an image may come already stale
			fmt.Println(d.Kind, d.Topic, d.Fields.Get("bid"), "live:", d.Stale == message.Live)
		}
	})
	if err != nil {
		log.Fatal(err)
	}
	defer subscription.Close()

	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	<-interrupted.Done()
}
