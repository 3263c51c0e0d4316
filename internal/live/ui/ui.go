// Package ui serves the page of report -o html, live, to the user's own browser.
//
// Any local user, and any site that the browser shows, can reach a port on loopback. So every URL begins with a secret.
// It is in no cookie, since a browser sends those to every port of a host.
package ui

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/live"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/report/html"
)

// patience is how long a request waits for a new answer, before it gets the last one or a page that says to wait.
const patience = time.Second

// A Server is one run's.
type Server struct {
	listener net.Listener
	secret   string
	views    *live.Views
}

// Listen takes an address, which has to be on loopback.
func Listen(ctx context.Context, address string) (*Server, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if host == "" || strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	if addr, err := netip.ParseAddr(host); err != nil || !addr.IsLoopback() {
		return nil, fmt.Errorf("%s is not a loopback address; to reach the page from elsewhere, use ssh -L", host)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, port))
	return &Server{listener: listener, secret: rand.Text()}, err
}

// URL returns that of the first page.
func (s *Server) URL() string { return "http://" + s.listener.Addr().String() + "/" + s.secret + "/" }

// Close frees the address.
func (s *Server) Close() error { return s.listener.Close() }

// Serve serves some views until ctx ends.
func (s *Server) Serve(ctx context.Context, views *live.Views) error {
	s.views = views
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{secret}/{$}", s.guard(s.page))
	mux.HandleFunc("GET /{secret}/trace", s.guard(s.trace))
	mux.HandleFunc("/", refuse)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, MaxHeaderBytes: 64 << 10}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func refuse(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, "Open the URL that dnsprobe ui has printed. Each run has its own.", http.StatusForbidden)
}

func (s *Server) guard(serve func(http.ResponseWriter, *http.Request, html.View)) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		if subtle.ConstantTimeCompare([]byte(request.PathValue("secret")), []byte(s.secret)) != 1 {
			refuse(w, request)
			return
		}
		for name, value := range map[string]string{
			"Cache-Control": "no-store", "Referrer-Policy": "no-referrer", "X-Content-Type-Options": "nosniff",
			"Content-Security-Policy": "frame-ancestors 'none'", "Cross-Origin-Resource-Policy": "same-origin", "Cross-Origin-Opener-Policy": "same-origin",
		} {
			w.Header().Set(name, value)
		}
		serve(w, request, html.ParseView(request.URL.Query()))
	}
}

func questionOf(v html.View) live.Question {
	return live.Question{Namespace: v.Namespace, Workload: v.Workload, Since: v.Since, Until: v.Until, Name: v.Name}
}

func (s *Server) page(w http.ResponseWriter, request *http.Request, view html.View) {
	if view.Name != "" {
		view = html.View{Name: view.Name, Namespace: view.Namespace, Since: view.Since, Until: view.Until}
	}
	var page bytes.Buffer
	var err error
	if save := request.URL.Query().Get("save"); save != "" {
		err = s.save(request.Context(), &page, view, save == "redacted")
		if err == nil {
			w.Header().Set("Content-Disposition", `attachment; filename="dnsprobe-`+time.Now().Format("20060102-150405")+`.html"`)
		}
	} else {
		err = s.show(request.Context(), &page, view)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = page.WriteTo(w) // if the browser is still there
}

func (s *Server) newPage(a *live.Answer, view html.View) *html.Page {
	return &html.Page{Report: a.Report, Set: a.Set, Diagnosis: a.Diagnosis, Callers: a.Callers, View: view, Template: a.Template, OnCluster: s.views.OnCluster}
}

func (s *Server) show(ctx context.Context, to *bytes.Buffer, view html.View) error {
	state, page := s.views.Get(ctx, questionOf(view), patience), &html.Page{View: view}
	if a := state.Answer; a != nil {
		a.Lock()
		defer a.Unlock()
		page = s.newPage(a, view)
	}
	page.Live = &html.Live{
		Source: s.views.Name, Start: s.views.Start, Moving: s.views.Moving && state.Refresh > 0,
		Age: state.Age, Refresh: state.Refresh, Loading: state.Progress.String(), Notices: state.Notices,
	}
	if state.Err != nil {
		page.Live.Error = state.Err.Error()
	}
	return html.Write(to, page)
}

func (s *Server) save(ctx context.Context, to *bytes.Buffer, view html.View, redacted bool) error {
	state, err := s.views.Await(ctx, questionOf(view), func(string, int64, int64, string) {})
	a := state.Answer
	if a == nil {
		return err
	}
	a.Lock()
	defer a.Unlock()
	if !redacted {
		return html.Write(to, s.newPage(a, view))
	}

	// Of the view, only what the page itself narrows by is left. The rest shows in what it has.
	server, _ := netip.ParseAddr(view.Server)
	node := slices.IndexFunc(a.Set.Nodes, func(n *snapshot.Node) bool { return n.Name == view.Node })
	if a, err = s.views.Redacted(a, &server); err != nil {
		return err
	}
	page := s.newPage(a, html.View{})
	page.Redacted, page.OnCluster = true, false
	if a.Report != nil && slices.ContainsFunc(a.Report.AllFindings(), func(f finding.Finding) bool { return string(f.ID) == view.Finding }) {
		page.View.Finding = view.Finding
	}
	if server.IsValid() {
		page.View.Server = server.String()
	}
	if node >= 0 {
		page.View.Node = a.Set.Nodes[node].Name
	}
	return html.Write(to, page)
}
