package push

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/dnsprobe/dnsprobe/internal/kube"
)

// A link is the way to a hub. It is an address and not a name, since the hub is needed most while DNS is down.
type link struct {
	address netip.AddrPort
	ca      string
	client  *http.Client
	// obsolete ends when the hub has moved.
	obsolete context.Context
	retire   context.CancelFunc
}

// Discover follows the ConfigMap in which the hub says where it is, until ctx ends.
func (p *Pusher) Discover(ctx context.Context, client *kube.Client, name types.NamespacedName) {
	set := func(object any) {
		if m, ok := object.(*corev1.ConfigMap); ok {
			p.SetHub(m.Data[AddressKey], m.Data[CAKey])
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType:    &corev1.ConfigMap{},
		ListerWatcher: cache.NewListWatchFromClient(client.Core, "configmaps", name.Namespace, fields.OneTermEqualSelector(metav1.ObjectNameField, name.Name)),
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: set, UpdateFunc: func(_, m any) { set(m) }, DeleteFunc: func(any) { p.SetHub("", "") }},
	})
	informer.RunWithContext(ctx)
}

// SetHub says where the hub is, and gives its certificate as PEM. Without both, there is none.
func (p *Pusher) SetHub(address, ca string) {
	var next *link
	roots := x509.NewCertPool()
	if addr, err := netip.ParseAddrPort(address); err == nil && roots.AppendCertsFromPEM([]byte(ca)) {
		if known := p.link.Load(); known != nil && known.address == addr && known.ca == ca {
			return
		}
		next = &link{address: addr, ca: ca, client: &http.Client{Timeout: 2 * MaxWait, Transport: NewTransport(
			&net.Dialer{Timeout: 5 * time.Second}, &tls.Config{RootCAs: roots, ServerName: Name, MinVersion: tls.VersionTLS13},
		)}}
		next.obsolete, next.retire = context.WithCancel(context.Background())
	}
	if old := p.link.Swap(next); old != nil {
		old.retire()
		old.client.CloseIdleConnections()
	}
	select {
	case p.moved <- struct{}{}:
	default:
	}
}

// NewTransport returns an agent's. It writes small TLS records, since a hub keeps a buffer of twice the largest for each of thousands of connections.
func NewTransport(dialer *net.Dialer, config *tls.Config) *http.Transport {
	return &http.Transport{DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return smallRecords{conn}, nil
	}}
}

type smallRecords struct{ net.Conn }

func (c smallRecords) Write(p []byte) (written int, err error) {
	for record := range slices.Chunk(p, 3<<10) {
		n, err := c.Conn.Write(record)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

var errNoHub = errors.New("no hub has published its address")

// do makes a request. The link may be nil.
func (l *link) do(ctx context.Context, method, path, tokenFile string, body []byte) (ack Ack, err error) {
	if l == nil {
		return ack, errNoHub
	}
	token, err := os.ReadFile(tokenFile) // kubelet renews it
	if err != nil {
		return ack, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.obsolete, cancel)()
	request, err := http.NewRequestWithContext(ctx, method, "https://"+l.address.String()+path, bytes.NewReader(body))
	if err != nil {
		return ack, err
	}
	request.Header.Set("Authorization", "Bearer "+string(bytes.TrimSpace(token)))
	response, err := l.client.Do(request)
	if err != nil {
		return ack, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, 1024))
	switch {
	case err != nil:
		return ack, err
	case response.StatusCode != http.StatusOK:
		return ack, &refusal{response.StatusCode, string(bytes.TrimSpace(text))}
	}
	err = json.Unmarshal(text, &ack)
	return ack, err
}
