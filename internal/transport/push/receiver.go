package push

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/s2"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	"k8s.io/utils/lru"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
)

// A Hub takes what a [Receiver] gets.
type Hub interface {
	// AwaitTurn returns when a node's next delta is wanted, and AwaitStored when all that has come is stored or cannot be.
	AwaitTurn(ctx context.Context, node string)
	AwaitStored(ctx context.Context)
	// Receive ignores a delta that it has had.
	Receive(node string, at Cursor, d *snapshot.Delta)
	Progress(node, run string) (received, stored uint64)
	// Width is as in an [Ack].
	Width() time.Duration
}

// ErrNoAgent is for a token that is known not to be an agent's.
var ErrNoAgent = errors.New("the token is not an agent's")

const (
	// A node's allowance is fifty times what a busy one sends. Each request costs at least requestBytes of it.
	bytesPerSecond, burstBytes, requestBytes = 128 << 10, 2 * maxPacked, 16 << 10
	// heldBytes bounds the deltas that have been read and not yet added, and decoders those that are unpacked.
	heldBytes, decoders = 32 << 20, 2
	maxNodes            = 1 << 14
	// An agent needs one connection, and a second as it leaves.
	connectionsPerAddress = 8
	maxRunLen             = 64
)

// A Receiver is the hub's end.
type Receiver struct {
	hub Hub
	// authenticate returns the node of an agent's token.
	authenticate func(ctx context.Context, token string, from netip.Addr) (node string, err error)
	log          *slog.Logger

	held, decoding *semaphore.Weighted

	mu          sync.Mutex
	allowances  *lru.Cache
	connections map[netip.Addr]int
	refused     map[int]uint64
}

// An allowance keeps one node from starving the others.
type allowance struct {
	bytes *rate.Limiter
	// posting is set while a delta of its is being taken.
	posting atomic.Bool
}

// NewReceiver returns one.
func NewReceiver(hub Hub, authenticate func(context.Context, string, netip.Addr) (string, error), log *slog.Logger) *Receiver {
	return &Receiver{
		hub: hub, authenticate: authenticate, log: log, held: semaphore.NewWeighted(heldBytes), decoding: semaphore.NewWeighted(decoders),
		allowances: lru.New(maxNodes), connections: map[netip.Addr]int{},
		refused: map[int]uint64{
			http.StatusBadRequest: 0, http.StatusUnauthorized: 0, http.StatusRequestEntityTooLarge: 0, http.StatusTooManyRequests: 0, http.StatusServiceUnavailable: 0,
		},
	}
}

// Refused counts the requests that were, by their status.
func (r *Receiver) Refused() map[int]uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.refused)
}

// Serve serves the agents until ctx ends.
func (r *Receiver) Serve(ctx context.Context, listener net.Listener, certificate tls.Certificate) error {
	var http1 http.Protocols // a connection of HTTP/2 takes twice the memory
	http1.SetHTTP1(true)
	server := &http.Server{
		Handler: r.Handler(), Protocols: &http1, ConnState: r.track, MaxHeaderBytes: 16 << 10,
		ReadHeaderTimeout: 30 * time.Second, WriteTimeout: 4 * MaxWait, IdleTimeout: 2 * MaxWait,
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS13},
		ErrorLog:  slog.NewLogLogger(r.log.Handler(), slog.LevelDebug),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (r *Receiver) track(conn net.Conn, state http.ConnState) {
	from := addrOf(conn.RemoteAddr().String())
	r.mu.Lock()
	defer r.mu.Unlock()
	switch state {
	case http.StateNew:
		if r.connections[from]++; r.connections[from] > connectionsPerAddress {
			_ = conn.Close()
		}
	case http.StateClosed:
		if r.connections[from]--; r.connections[from] == 0 {
			delete(r.connections, from)
		}
	}
}

func addrOf(remote string) netip.Addr {
	addr, _ := netip.ParseAddrPort(remote)
	return addr.Addr()
}

// A refusal is an answer other than an [Ack].
type refusal struct {
	status int
	reason string
}

func (r *refusal) Error() string { return "the hub says: " + r.reason }

// Handler returns the routes.
func (r *Receiver) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /v1/runs/{run}/turn", r.route(func(_ http.ResponseWriter, request *http.Request, node string) *refusal {
		r.hub.AwaitTurn(request.Context(), node)
		return nil
	}))
	mux.Handle("POST /v1/runs/{run}/deltas/{number}", r.route(r.take))
	mux.Handle("POST /v1/runs/{run}/end", r.route(func(_ http.ResponseWriter, request *http.Request, _ string) *refusal {
		r.hub.AwaitStored(request.Context())
		return nil
	}))
	return mux
}

func (r *Receiver) route(serve func(http.ResponseWriter, *http.Request, string) *refusal) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		ack := Ack{Arrived: time.Now()}
		node, refused := r.admit(request)
		if refused == nil {
			refused = serve(w, request, node)
		}
		if refused != nil {
			r.mu.Lock()
			r.refused[refused.status]++
			r.mu.Unlock()
			w.Header().Set("Connection", "close") // so that the body is not read
			http.Error(w, refused.reason, refused.status)
			return
		}
		ack.Received, ack.Stored = r.hub.Progress(node, request.PathValue("run"))
		ack.Width, ack.Replied = r.hub.Width(), time.Now()
		_ = json.NewEncoder(w).Encode(ack) // if the agent is still there
	})
}

func (r *Receiver) admit(request *http.Request) (node string, _ *refusal) {
	token, _ := strings.CutPrefix(request.Header.Get("Authorization"), "Bearer ")
	switch node, err := r.authenticate(request.Context(), token, addrOf(request.RemoteAddr)); {
	case errors.Is(err, ErrNoAgent):
		return "", &refusal{http.StatusUnauthorized, err.Error()}
	case err != nil:
		return "", &refusal{http.StatusServiceUnavailable, "the token cannot be checked now"}
	case len(request.PathValue("run")) > maxRunLen || request.ContentLength < 0:
		return "", &refusal{http.StatusBadRequest, "the run's name is too long, or the length is not stated"}
	case request.ContentLength > maxPacked:
		return "", &refusal{http.StatusRequestEntityTooLarge, errTooLarge.Error()}
	case !r.allowance(node).bytes.AllowN(time.Now(), max(requestBytes, int(request.ContentLength))):
		return "", &refusal{http.StatusTooManyRequests, "this node has sent more than its share"}
	default:
		return node, nil
	}
}

func (r *Receiver) allowance(node string) *allowance {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known, ok := r.allowances.Get(node); ok {
		return known.(*allowance)
	}
	a := &allowance{bytes: rate.NewLimiter(bytesPerSecond, burstBytes)}
	r.allowances.Add(node, a)
	return a
}

// take adds a delta. Each node has one place in the queues, which are served in order.
func (r *Receiver) take(w http.ResponseWriter, request *http.Request, node string) *refusal {
	number, err := strconv.ParseUint(request.PathValue("number"), 10, 64)
	if err != nil {
		return &refusal{http.StatusBadRequest, "the delta has no number"}
	}
	own := r.allowance(node)
	if !own.posting.CompareAndSwap(false, true) {
		return &refusal{http.StatusTooManyRequests, "an earlier delta of this node is still being taken"}
	}
	defer own.posting.Store(false)

	busy := &refusal{http.StatusServiceUnavailable, "too many deltas are waiting"}
	ctx, cancel := context.WithTimeout(request.Context(), MaxWait)
	defer cancel()
	if r.held.Acquire(ctx, request.ContentLength) != nil {
		return busy
	}
	defer r.held.Release(request.ContentLength)
	packed := make([]byte, request.ContentLength)
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(2 * MaxWait))
	if _, err := io.ReadFull(request.Body, packed); err != nil || r.decoding.Acquire(ctx, 1) != nil {
		return busy
	}
	defer r.decoding.Release(1)

	// Compression must not stretch the allowance: an honest delta shrinks by less than this.
	const shrinkage = 8
	if n, _ := s2.DecodedLen(packed); n <= maxUnpacked && n/shrinkage > max(requestBytes, len(packed)) {
		own.bytes.ReserveN(time.Now(), n/shrinkage)
	}
	switch d, err := Unpack(packed); {
	case errors.Is(err, errTooLarge):
		return &refusal{http.StatusRequestEntityTooLarge, err.Error()}
	case err != nil:
		return &refusal{http.StatusBadRequest, err.Error()}
	default:
		r.hub.Receive(node, Cursor{request.PathValue("run"), number}, d)
		return nil
	}
}
