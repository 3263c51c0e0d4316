//go:build linux

// Command client makes DNS traffic in a test pod.
//
//	client lookup NAME                   one call to Go's own resolver
//	client burst COUNT FORMAT            so many calls at once, for names such as v%d.example.com
//	client flood SERVER RATE SECONDS     queries for ever-new names, from one socket
//	client steady RATE SECONDS NAME...   so many lookups a second, in turn
//	client crowd RATE SECONDS FORMAT...  the same, each without waiting for the last; %d counts them
//	client proxy UPSTREAM                answer mesh.test on 127.0.0.1:15053, and forward the rest, as a mesh does
//	client serve                         answer NXDOMAIN to everything, as cheaply as can be
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"
)

func main() {
	log.SetFlags(0)
	if err := run(context.Background(), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string) error {
	resolver := &net.Resolver{PreferGo: true}
	switch {
	case len(args) == 2 && args[0] == "lookup":
		_, err := resolver.LookupHost(ctx, args[1])
		return err
	case len(args) == 3 && args[0] == "burst":
		count, err := strconv.Atoi(args[1])
		var calls errgroup.Group
		for i := range count {
			calls.Go(func() error {
				_, err := resolver.LookupHost(ctx, fmt.Sprintf(args[2], i))
				return err
			})
		}
		return errors.Join(err, calls.Wait())
	case len(args) > 3 && args[0] == "steady":
		return pace(args[1], args[2], func(i int) error {
			_, _ = resolver.LookupHost(ctx, args[3+i%len(args[3:])]) // some names are meant to fail
			return nil
		})
	case len(args) > 3 && args[0] == "crowd":
		return pace(args[1], args[2], func(i int) error {
			name := strings.ReplaceAll(args[3+i%len(args[3:])], "%d", strconv.Itoa(i))
			go func() { _, _ = resolver.LookupHost(ctx, name) }()
			return nil
		})
	case len(args) == 2 && args[0] == "proxy":
		return proxy(ctx, args[1])
	case len(args) == 1 && args[0] == "serve":
		return serve()
	case len(args) == 4 && args[0] == "flood":
		conn, err := new(net.Dialer).DialContext(ctx, "udp", args[1])
		if err != nil {
			return err
		}
		return pace(args[2], args[3], func(i int) error {
			wire, err := new(dns.Msg).SetQuestion(fmt.Sprintf("n%d.flood.test.", i), dns.TypeA).Pack()
			if err == nil {
				_, err = conn.Write(wire)
			}
			return err
		})
	}
	return errors.New("see the package comment for usage")
}

func proxy(ctx context.Context, upstream string) error {
	marked := &dns.Client{Dialer: &net.Dialer{Control: func(_, _ string, c syscall.RawConn) error {
		return c.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_MARK, 1) })
	}}}
	return dns.ListenAndServe("127.0.0.1:15053", "udp", dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply, question := new(dns.Msg).SetReply(query), query.Question[0]
		reply.RecursionAvailable = true
		switch {
		case question.Name != "mesh.test.":
			var err error
			if reply, _, err = marked.ExchangeContext(ctx, query, upstream); err != nil {
				return
			}
		case question.Qtype == dns.TypeA:
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: 30}, A: net.IPv4(240, 240, 0, 1)}}
		}
		_ = w.WriteMsg(reply)
	}))
}

func serve() error {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{Port: 53})
	for message := make([]byte, 512); err == nil; {
		n, from, _ := conn.ReadFromUDPAddrPort(message)
		message[2], message[3] = message[2]|0x80, dns.RcodeNameError
		_, err = conn.WriteToUDPAddrPort(message[:n], from)
	}
	return err
}

// pace calls do rate × seconds times, no faster than rate a second.
func pace(rate, seconds string, do func(int) error) error {
	perSecond, err1 := strconv.Atoi(rate)
	length, err2 := strconv.Atoi(seconds)
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	start := time.Now()
	for i := range perSecond * length {
		if early := time.Duration(i)*time.Second/time.Duration(perSecond) - time.Since(start); early > time.Millisecond {
			time.Sleep(early)
		}
		if err := do(i); err != nil {
			return err
		}
	}
	return nil
}
