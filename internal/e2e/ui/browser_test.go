package ui

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/softib/softib/internal/e2e/harness"
)

// screenshotVariable names a directory in which to keep pictures of the page.
const screenshotVariable = "SOFTIB_SCREENSHOTS"

// tab is the page in a headless Chromium. An exception in the page fails the test.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, address string) tab {
	t.Helper()
	harness.Slow(t)
	harness.Require(t, "chromium")
	path, _ := exec.LookPath("chromium")
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WSURLReadTimeout(harness.Patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	})
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox) // it will not start otherwise
	}
	ctx, endBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(endBrowser)
	ctx, endTab := chromedp.NewContext(ctx)
	t.Cleanup(endTab)
	err := chromedp.Listen(ctx, func(event any) {
		if thrown, ok := event.(*runtime.EventExceptionThrown); ok {
			t.Errorf("the page threw %s", thrown.ExceptionDetails.Exception.Description)
			go endTab()
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	p := tab{t, ctx}
	p.do(chromedp.EmulateViewport(1280, 720), chromedp.Navigate(address))
	return p
}

func run[T any](p tab, what string, action chromedp.Action[T]) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, harness.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		text, _ := chromedp.Run(p.ctx, chromedp.Evaluate[string]("document.body.innerText"))
		p.t.Fatalf("%s: %v; the page says:\n%s", what, err, text)
	}
	return result
}

func (p tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	run(p, "drive the browser", chromedp.Steps(steps...))
}

// await returns an expression's value once that is truthy.
func await[T any](p tab, format string, args ...any) T {
	p.t.Helper()
	expression := fmt.Sprintf(format, args...)
	return run(p, "wait for "+expression, chromedp.Evaluate[T](`new Promise(resolve => {
		const timer = setInterval(() => {
			const value = `+expression+`;
			if (value) { clearInterval(timer); resolve(value); }
		}, 50);
	})`, chromedp.EvalAwaitPromise))
}

func evaluate[T any](p tab, format string, args ...any) T {
	p.t.Helper()
	expression := fmt.Sprintf(format, args...)
	return run(p, "evaluate "+expression, chromedp.Evaluate[T](expression))
}

// reload returns once the new page has had its first answer.
func (p tab) reload() {
	p.t.Helper()
	p.do(chromedp.Reload())
	p.want("#shape", "host")
}

// reject fails the test if an element's text matches a regular expression now.
func (p tab) reject(selector, pattern string) {
	p.t.Helper()
	text := evaluate[string](p, "document.querySelector(%q).innerText", selector)
	if regexp.MustCompile(pattern).MatchString(text) {
		p.t.Errorf("%s has %s:\n%s", selector, pattern, text)
	}
}

// want waits until an element's text matches a regular expression.
func (p tab) want(selector, pattern string) {
	p.t.Helper()
	await[bool](p, "new RegExp(%q).test(document.querySelector(%q)?.innerText ?? '')", pattern, selector)
}

// press clicks the first button with a text inside an element.
func (p tab) press(selector, text string) {
	p.t.Helper()
	await[bool](p, "[...document.querySelectorAll(%q)].some(b => b.textContent === %q && !b.disabled && (b.click(), true))", selector+" button", text)
}

// enter replaces a field's text, and presses Enter.
func (p tab) enter(selector, text string) {
	p.t.Helper()
	await[bool](p, "(field => (field.focus(), field.select(), true))(document.querySelector(%q))", selector)
	p.do(chromedp.KeyEvent(text + "\r"))
}

// pixel waits until the graph has something in one of the style's colours, and returns a place on it.
func (p tab) pixel(colour string) (x, y float64) {
	p.t.Helper()
	at := await[[2]float64](p, `(canvas => {
		const rgb = parseInt(getComputedStyle(canvas).getPropertyValue("--%s").slice(1), 16), box = canvas.getBoundingClientRect();
		const bytes = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data, found = [];
		for (let i = 0; i < bytes.length; i += 4) {
			if (bytes[i + 3] === 255 && (bytes[i] << 16 | bytes[i + 1] << 8 | bytes[i + 2]) === rgb) found.push(i / 4);
		}
		const middle = found[found.length >> 1];
		return middle && [box.x + middle %% canvas.width, box.y + Math.floor(middle / canvas.width)];
	})(document.getElementById("live"))`, colour)
	return at[0], at[1]
}

// pick clicks on a colour in the graph until the panel matches a pattern: a label may move between look and click.
func (p tab) pick(colour, pattern string) {
	p.t.Helper()
	harness.Eventually(p.t, "a click on "+colour+" to show "+pattern, func() bool {
		p.do(chromedp.MouseClickXY(p.pixel(colour)))
		return evaluate[bool](p, `new RegExp(%q).test(document.getElementById("panel").innerText)`, pattern)
	})
}

func (p tab) screenshot(name string) {
	p.t.Helper()
	if dir := os.Getenv(screenshotVariable); dir != "" {
		picture := run(p, "take a screenshot", chromedp.CaptureScreenshot())
		if err := os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o644); err != nil {
			p.t.Fatal(err)
		}
	}
}
