package cluster

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"log/slog"
	"maps"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/dnsprobe/dnsprobe/internal/kube"
	"github.com/dnsprobe/dnsprobe/internal/transport/push"
)

// The manifests ship the Secret and the ConfigMap empty, so the hub needs a right to only those two. Both are called [push.Name].

// Certificate returns the one in the hub's Secret, where it first puts one if there is none. It tries until ctx ends.
func Certificate(ctx context.Context, client *kube.Client, namespace string, log *slog.Logger) (pair tls.Certificate, err error) {
	secrets, failure := client.Secrets(namespace), ""
	err = wait.PollUntilContextCancel(ctx, 2*time.Second, true, func(ctx context.Context) (bool, error) {
		secret, err := secrets.Get(ctx, push.Name, metav1.GetOptions{})
		if err == nil && len(secret.Data[corev1.TLSCertKey]) == 0 {
			secret.Data = map[string][]byte{}
			if secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey], err = NewCertificate(); err == nil {
				secret, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
			}
		}
		if err == nil {
			pair, err = tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
		}
		if err != nil && err.Error() != failure {
			failure = err.Error()
			log.Error("cannot use the Secret "+push.Name+", so no agent can push", "error", err)
		}
		return err == nil, nil
	})
	return pair, err
}

// NewCertificate returns one that is its own authority, and its key, as PEM. It has no dates that a node with a wrong clock would trip over.
func NewCertificate() (certificate, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: push.Name}, DNSNames: []string{push.Name}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC), // RFC 5280, 4.1.2.5
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &private.PublicKey, private)
	if err != nil {
		return nil, nil, err
	}
	key, err = keyutil.MarshalPrivateKeyToPEM(private)
	return pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der}), key, err
}

// Publish keeps the hub's address and certificate in its ConfigMap, until ctx ends.
func Publish(ctx context.Context, client *kube.Client, namespace string, address netip.AddrPort, pair tls.Certificate, log *slog.Logger) {
	data := map[string]string{
		push.AddressKey: address.String(),
		push.CAKey:      string(pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: pair.Certificate[0]})),
	}
	for failure := ""; ; {
		found, err := client.ConfigMaps(namespace).Get(ctx, push.Name, metav1.GetOptions{})
		if err == nil && !maps.Equal(found.Data, data) {
			found.Data = data
			_, err = client.ConfigMaps(namespace).Update(ctx, found, metav1.UpdateOptions{})
		}
		pause := 30 * time.Second
		if err == nil {
			failure = ""
		} else if ctx.Err() == nil {
			if pause = 2 * time.Second; err.Error() != failure {
				failure = err.Error()
				log.Warn("cannot check the ConfigMap "+push.Name+", by which agents find the hub", "error", err)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}
