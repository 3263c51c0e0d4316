package gateway

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/cert"
)

// certificates are one replica's. Each replica makes its own, so no key leaves its pod, and no
// installer has to make one. The API server trusts those in the APIService's caBundle.
type certificates struct {
	// pod names the replica, and host its Service as the API server verifies it.
	pod, host  string
	renewEvery time.Duration

	// serving is what clients are shown. next, if it is not nil, waits to be trusted.
	serving atomic.Pointer[tls.Certificate]
	next    *tls.Certificate
	made    time.Time
}

// renew makes the first certificate, or the next one if that is due.
func (c *certificates) renew() error {
	if c.next != nil || c.serving.Load() != nil && time.Since(c.made) < c.renewEvery {
		return nil
	}
	// client-go dates it an hour back. A second period allows for an API server that is long out of reach.
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKeyWithOptions(cert.SelfSignedCertKeyOptions{
		Host: c.host, AlternateDNS: []string{c.pod}, MaxAge: time.Hour + c.renewEvery + max(c.renewEvery, time.Hour),
	})
	if err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return err
	}
	if c.made = time.Now(); !c.serving.CompareAndSwap(nil, &pair) {
		c.next = &pair
	}
	return nil
}

// promote begins to serve the next certificate, once the API server trusts it.
func (c *certificates) promote() {
	if c.next != nil {
		c.serving.Store(c.next)
		c.next = nil
	}
}

// bundle returns a caBundle that has this replica's certificates, and of the others those whose pods exist.
// It also reports whether the given bundle had all of this replica's.
func (c *certificates) bundle(given []byte, pods []string) (bundle []byte, trusted bool, err error) {
	own := []*x509.Certificate{c.serving.Load().Leaf}
	if c.next != nil {
		own = append(own, c.next.Leaf)
	}
	all, _ := cert.ParseCertsPEM(given) // it fails if there is none
	trusted = !slices.ContainsFunc(own, func(o *x509.Certificate) bool { return !slices.ContainsFunc(all, o.Equal) })

	all = slices.Concat(own, slices.DeleteFunc(all, func(o *x509.Certificate) bool {
		return slices.Contains(o.DNSNames, c.pod) || !slices.ContainsFunc(o.DNSNames, func(name string) bool { return slices.Contains(pods, name) })
	}))
	// In one order, so that the replicas agree.
	slices.SortFunc(all, func(a, b *x509.Certificate) int { return bytes.Compare(a.Raw, b.Raw) })
	bundle, err = cert.EncodeCertificates(all...)
	return bundle, trusted, err
}
