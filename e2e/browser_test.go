package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/txmesh/txmesh/e2e/rig"
)

// browser is one tab of Chromium.
type browser struct {
	t   *testing.T
	ctx context.Context
}

// recorder notes in each page what no page should have.
const recorder = `window.mishaps = [];
	addEventListener('securitypolicyviolation', (e) => mishaps.push(e.violatedDirective + ' ' + e.blockedURI));
	addEventListener('error', (e) => mishaps.push(e.message));
	addEventListener('unhandledrejection', (e) => mishaps.push(String(e.reason)));`

func startBrowser(t *testing.T) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(tool(t, "chromium")),
		chromedp.DisableGPU, chromedp.WindowSize(1280, 800),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
		chromedp.WSURLReadTimeout(rig.Patience))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	t.Cleanup(func() { cancel(); stop() })
	// The browser lives as long as the context of the first call.
	_, err := chromedp.Call(ctx, page.AddScriptToEvaluateOnNewDocument,
		page.AddScriptToEvaluateOnNewDocumentParams{Source: recorder})
	rig.Must(t, err)
	return &browser{t, ctx}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, rig.Patience)
	defer cancel()
	rig.Must(b.t, chromedp.Do(ctx, steps...))
}

// eval returns the value of some JavaScript, as text.
func (b *browser) eval(format string, args ...any) string {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, rig.Patience)
	defer cancel()
	value, err := chromedp.Run(ctx,
		chromedp.Evaluate[string]("(async () => String(await ("+fmt.Sprintf(format, args...)+")))()",
			chromedp.EvalAwaitPromise))
	rig.Must(b.t, err)
	return value
}

// text is what a person can read, with single spaces.
func (b *browser) text() string {
	return strings.Join(strings.Fields(b.eval("document.body.innerText")), " ")
}

// sees waits until the page shows all of some texts at once.
func (b *browser) sees(parts ...string) {
	b.t.Helper()
	for deadline := time.Now().Add(rig.Patience); ; time.Sleep(25 * time.Millisecond) {
		text, all := b.text(), true
		for _, part := range parts {
			all = all && strings.Contains(text, part)
		}
		if all || time.Now().After(deadline) {
			contains(b.t, text, parts...)
			return
		}
	}
}

// seesToast waits for a toast, and checks its tone.
func (b *browser) seesToast(tone string, parts ...string) {
	b.t.Helper()
	const toast = "document.querySelector('#toast .note')"
	rig.Eventually(b.t, "a toast is shown", func() bool { return b.eval(toast+" !== null") == "true" })
	contains(b.t, b.eval(toast+".innerText"), parts...)
	equal(b.t, "the toast's tone", b.eval(toast+".classList[1]"), tone)
}

// row is the text of the first row of a table that has some text.
func (b *browser) row(part string) string {
	b.t.Helper()
	text := b.eval(`[...document.querySelectorAll('tbody tr')].find((r) => r.innerText.includes(%q)).innerText`, part)
	return strings.Join(strings.Fields(text), " ")
}

// open goes to one of the console's pages. What the last one showed is removed, so that it cannot pass for this one.
func (b *browser) open(path string, parts ...string) {
	b.t.Helper()
	b.eval(
		`document.querySelector('main').replaceChildren(), history.pushState(null, '', %q), dispatchEvent(new Event('hashchange'))`, "#/"+path)
	rig.Eventually(b.t, path+" is drawn", func() bool {
		return b.eval(`document.querySelector('main').children.length > 0`) == "true"
	})
	b.sees(parts...)
}

// press focuses the last button or link with a label, which is a dialog's if one is open, and presses Enter.
func (b *browser) press(label string) {
	b.t.Helper()
	b.sees(label)
	b.eval(
		`[...document.querySelectorAll('button, a, summary')].findLast((e) => e.checkVisibility() && e.innerText.startsWith(%q)).focus()`, label)
	b.do(chromedp.KeyEvent("\r"))
}

// prefer sets the system's colour scheme.
func (b *browser) prefer(scheme string) {
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	rig.Must(b.t, err)
}

// fits checks that the page is no wider than a phone or a desktop. With SCREENSHOTS, it saves pictures in that folder.
func (b *browser) fits(name string) {
	b.t.Helper()
	for _, screen := range []struct {
		name, scheme string
		width        int64
	}{{"phone", "light", 375}, {"dark", "dark", 1280}, {"light", "light", 1280}} {
		b.prefer(screen.scheme)
		b.do(chromedp.EmulateViewport(screen.width, 720))
		equal(b.t, name+" overflows on "+screen.name, b.eval("document.documentElement.scrollWidth > innerWidth"),
			"false")
		if dir := os.Getenv("SCREENSHOTS"); dir != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			rig.Must(b.t, err)
			rig.Must(b.t, os.WriteFile(filepath.Join(dir, name+"-"+screen.name+".png"), picture, 0o600))
		}
	}
}
