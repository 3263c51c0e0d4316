package push

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	mathrand "math/rand/v2"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
)

const (
	// keptBytes bounds the deltas that the hub has and has not stored, as while its disk is full. A day's backlog fits.
	keptBytes = 3 << 20
	// The pause after a failure doubles between these. The longest leaves a hub that has restarted time to page.
	firstPause, longestPause = time.Second, 15 * time.Second
	// LeaveTime is how long an agent that has to stop waits for a hub that was there lately. Its pod's grace period is longer.
	LeaveTime, lately = 25 * time.Second, 2 * time.Minute
	// maxSkew is by how much a clock may differ from the hub's before its times are corrected.
	maxSkew = time.Second
)

// A Pusher is an agent's end. Capture never waits for it.
type Pusher struct {
	tokenFile string
	now       func() time.Time
	log       *slog.Logger
	run       string

	link  atomic.Pointer[link]
	moved chan struct{}
	up    atomic.Bool

	// outbox holds the deltas that the hub has not stored, oldest first.
	outbox []numbered
	// made is the number of the latest delta, and received that of the latest that the hub has.
	made, received uint64
	// ahead is how far the hub's clock is, and heard when it last answered.
	ahead time.Duration
	heard time.Time
	// width is as in its latest [Ack].
	width time.Duration
}

type numbered struct {
	number uint64
	packed []byte
	// vouches is set for the last piece of a delta, which must never be sent again without the others.
	vouches bool
}

// NewPusher returns one that proves its node with the token in a file. now is the clock of its deltas.
func NewPusher(tokenFile string, now func() time.Time, log *slog.Logger) *Pusher {
	return &Pusher{tokenFile: tokenFile, now: now, log: log, run: rand.Text(), moved: make(chan struct{}, 1)}
}

// Up reports whether the hub is being reached.
func (p *Pusher) Up() bool { return p.up.Load() }

// Run pushes what cut returns, until ctx ends. It then calls stop, which has to end all counting, and pushes the rest.
func (p *Pusher) Run(ctx context.Context, cut func() *snapshot.Delta, stop func()) {
	p.persist(ctx, func() (done bool, err error) {
		if err = p.catchUp(ctx, http.MethodGet, "turn"); err == nil {
			p.enqueue(cut())
			err = p.send(ctx)
		}
		return false, err
	})

	// A hub that is upgraded together with the agents is back in seconds. Until then, this one goes on counting.
	patience, stopped := LeaveTime, false
	if p.now().Sub(p.heard) > lately {
		patience = 2 * time.Second
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	p.persist(ctx, func() (done bool, err error) {
		if p.link.Load() == nil {
			return true, nil
		}
		if err = p.catchUp(ctx, http.MethodPost, "end"); err == nil && !stopped {
			stop()
			stopped = true
			p.enqueue(cut())
			if err = p.send(ctx); err == nil {
				err = p.ask(ctx, http.MethodPost, "end", nil)
			}
		}
		return err == nil, err
	})
	if !stopped {
		stop()
	}
}

// persist repeats a step until it is done or ctx ends, with a pause after each failure.
func (p *Pusher) persist(ctx context.Context, step func() (done bool, err error)) {
	const settling = 6 // failures while a hub that is installed with the agents starts
	for failures := 0; ctx.Err() == nil; {
		done, err := step()
		switch {
		case done || ctx.Err() != nil:
			return
		case err == nil:
			if failures = 0; !p.up.Swap(true) {
				p.log.Info("pushing to the hub")
			}
			continue
		case p.up.Swap(false) || failures == settling:
			p.log.Warn("cannot push to the hub; up to a day is kept for it", "error", err)
		}
		pause := min(firstPause<<min(failures, settling), longestPause)
		failures++
		select {
		case <-ctx.Done():
		case <-p.moved:
		case <-time.After(pause/2 + mathrand.N(pause/2)):
		}
	}
}

// catchUp waits for the hub, and sends what that lacks. So no delta is cut while it is away, and the store keeps that time compactly.
func (p *Pusher) catchUp(ctx context.Context, method, awaited string) error {
	if err := p.ask(ctx, method, awaited, nil); err != nil {
		return err
	}
	return p.send(ctx)
}

func (p *Pusher) enqueue(d *snapshot.Delta) {
	if p.width > 0 {
		d.Join(min(p.width, time.Minute))
	}
	d.Shift(p.ahead)
	for _, piece := range d.Split(MaxRows) {
		packed, err := Pack(piece)
		if err != nil {
			panic(fmt.Errorf("pack a delta: %w", err)) // that depends on its type alone
		}
		p.made++
		p.outbox = append(p.outbox, numbered{p.made, packed, !piece.Watched.IsZero()})
	}
}

func (p *Pusher) send(ctx context.Context) error {
	for {
		i := slices.IndexFunc(p.outbox, func(d numbered) bool { return d.number > p.received })
		if i < 0 {
			return nil
		}
		err := p.ask(ctx, http.MethodPost, fmt.Sprint("deltas/", p.outbox[i].number), p.outbox[i].packed)
		if refused, ok := errors.AsType[*refusal](err); ok && (refused.status == http.StatusBadRequest || refused.status == http.StatusRequestEntityTooLarge) {
			// It would be refused again. The hub learns of the gap from the next one.
			p.log.Error("a delta is lost", "error", err)
			p.outbox = slices.Delete(p.outbox, i, len(p.outbox))
		} else if err != nil {
			return err
		}
	}
}

// ask makes a request, and acts on its answer.
func (p *Pusher) ask(ctx context.Context, method, path string, body []byte) error {
	sent := p.now()
	ack, err := p.link.Load().do(ctx, method, "/v1/runs/"+p.run+"/"+path, p.tokenFile, body)
	if err != nil {
		return err
	}
	p.heard, p.received, p.width = p.now(), ack.Received, ack.Width

	// As in NTP, the estimate is off by half of the time on the way at most.
	onTheWay := p.heard.Sub(sent) - ack.Replied.Sub(ack.Arrived)
	if ahead := ack.Replied.Sub(p.heard) + onTheWay/2; (ahead - p.ahead).Abs() > maxSkew+onTheWay.Abs() {
		p.ahead = ahead.Round(time.Second)
		p.log.Info("correcting times for the hub's clock", "ahead", p.ahead.String())
	}

	kept := 0
	for i, d := range slices.Backward(p.outbox) {
		if d.number <= ack.Received {
			kept += len(d.packed)
		}
		if d.number <= ack.Stored || kept > keptBytes && d.vouches {
			p.outbox = slices.Delete(p.outbox, 0, i+1)
			break
		}
	}
	return nil
}
