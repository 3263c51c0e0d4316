// Package screen lets tests use a real browser and a terminal, as a person would.
package screen

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of the pages")

// patience is for a machine that is busy with other tests.
const patience = 90 * time.Second

// A Browser is a headless Chromium in which no name resolves.
type Browser struct {
	testing.TB
	ctx context.Context
}

// Open shows a page. The test fails if that logs anything, or asks for a URL that does not begin with its own.
func Open(t testing.TB, url string) Browser {
	kit.Need(t, "chromium")
	ctx, stop := chromedp.NewExecAllocator(t.Context(), slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath("chromium"), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("disable-component-update", true), chromedp.WSURLReadTimeout(2 * time.Minute),
	})...)
	t.Cleanup(stop)
	var complaints kit.Buffer
	ctx, closeTab := chromedp.NewContext(ctx, chromedp.WithListener(func(event any) {
		switch e := event.(type) {
		case *network.EventRequestWillBeSent:
			if !strings.HasPrefix(e.Request.URL, url) && e.Request.URL != "data:," {
				fmt.Fprintln(&complaints, "a request for", e.Request.URL)
			}
		case *log.EventEntryAdded:
			if !strings.Contains(e.Entry.Text, "net::ERR_") { // a server that has been stopped
				fmt.Fprintln(&complaints, e.Entry.Text)
			}
		case *runtime.EventExceptionThrown:
			fmt.Fprintln(&complaints, e.ExceptionDetails.Text, e.ExceptionDetails.Exception.Description)
		case *runtime.EventConsoleAPICalled, *page.EventJavascriptDialogOpening:
			fmt.Fprintf(&complaints, "%+v\n", e)
		}
	}))
	t.Cleanup(closeTab)
	t.Cleanup(func() { kit.Equal(t, "the console and the network", "", complaints.String()) })

	b := Browser{t, ctx}
	b.Do(chromedp.EmulateViewport(1000, 1360), chromedp.Navigate(url))
	return b
}

// Do runs some actions.
func (b Browser) Do(actions ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	kit.Equal(b, "error", nil, chromedp.Do(b.ctx, actions...))
}

func (b Browser) each(selector, expression string) ([]string, error) {
	return chromedp.Run(b.ctx, chromedp.Evaluate[[]string](fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => String(%s))", selector, expression)))
}

// Each returns a JavaScript expression's value for each element e that a selector finds.
func (b Browser) Each(selector, expression string) []string {
	return kit.Must(b.each(selector, expression))
}

// Await returns when the visible text of what a selector finds has some words. A page may be loading meanwhile.
func (b Browser) Await(selector string, words ...string) {
	b.Helper()
	kit.Eventually(b, patience, func() error {
		texts, err := b.each(selector, "document.readyState === 'complete' && e.checkVisibility() ? e.innerText : ''")
		if i := slices.IndexFunc(words, func(word string) bool { return !strings.Contains(strings.Join(texts, "\n"), word) }); err == nil && i >= 0 {
			err = fmt.Errorf("%s lacks %q: %.600q", selector, words[i], texts)
		}
		return err
	})
}

// Follow uses the first link with some text, among those that a selector finds, by the keyboard.
func (b Browser) Follow(selector, text string) {
	b.Helper()
	b.Await(selector, text)
	const focus = "e.textContent.includes(%q) && !(document.activeElement.matches(%q) && document.activeElement.textContent.includes(%[1]q)) && e.focus()"
	b.Each(selector, fmt.Sprintf(focus, text, selector))
	b.Do(chromedp.KeyEvent("\r"))
}

// Search presses the slash, types into what that has focused, and presses Enter.
func (b Browser) Search(text string) {
	b.Do(chromedp.KeyEvent("/"))
	b.Each("input:focus", "e.value = ''") // the slash comes as a character too, whatever the page says
	b.Do(chromedp.KeyEvent(text + "\r"))
}

// Emulate chooses the medium, the colour scheme and the width.
func (b Browser) Emulate(media, scheme string, width int64) {
	b.Do(chromedp.EmulateViewport(width, 900))
	kit.Must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Media: media, Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	}))
}

// Photograph keeps a picture, if the flag -screenshots asks for them.
func (b Browser) Photograph(name string, camera chromedp.Action[[]byte]) {
	if *screenshots != "" {
		kit.Must(0, os.WriteFile(filepath.Join(*screenshots, name+".png"), kit.Must(chromedp.Run(b.ctx, camera)), 0o600))
	}
}

// Survey requires the page to fit a phone, and photographs it at that width and a desktop's, light and dark.
func (b Browser) Survey(name string) {
	b.Helper()
	for _, width := range []int64{390, 1000} {
		for _, scheme := range []string{"dark", "light"} {
			b.Emulate("screen", scheme, width)
			kit.Equal(b, fmt.Sprint(name, " fits ", width), []string{"true"}, b.Each("html", fmt.Sprint("e.scrollWidth <= ", width)))
			b.Photograph(fmt.Sprint(name, "-", width, "-", scheme), chromedp.FullScreenshot(100))
		}
	}
}
