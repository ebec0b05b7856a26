package ui

import (
	"context"
	"fmt"
	"regexp"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/softib/softib/internal/e2e/harness"
)

// countChanges returns a function that says how many changes the page has asked for since it was last called.
func (p tab) countChanges() func() int {
	evaluate[bool](p, `(send => {
		window.changes = [];
		window.fetch = (path, options) => (options.method === "POST" && changes.push(path), send(path, options));
		return true;
	})(fetch)`)
	return func() int { return evaluate[int](p, "changes.splice(0).length") }
}

// centreOf waits for the first button with a text inside an element.
func (p tab) centreOf(selector, text string) (x, y float64) {
	p.t.Helper()
	at := await[[2]float64](p, `[...document.querySelectorAll(%q)].filter(b => b.textContent === %q)
		.map(b => b.getBoundingClientRect()).map(box => [box.x + box.width / 2, box.y + box.height / 2])[0]`, selector+" button", text)
	return at[0], at[1]
}

func TestADoubleClickIsOneAction(t *testing.T) {
	f := harness.Start(t, "--topology", "star:3")
	f.Softib("fault", "add", "drop,node=node1")
	f.Softib("fault", "add", "drop,node=node2")
	f.Softib("node", "isolate", "node3")
	_, address := startUI(t, f)
	p := openTab(t, address)
	p.want("#rules", "node2")
	changes := p.countChanges()
	doubleClick := func(selector, text, result string) {
		t.Helper()
		p.do(chromedp.MouseClickXY(30, 20)) // so that the last test's clicks are not taken for this one's first
		x, y := p.centreOf(selector, text)
		p.do(chromedp.MouseClickXY(x, y))
		p.want("aside", result) // the second click hits whatever is there now
		p.do(chromedp.MouseClickXY(x, y, chromedp.ClickCount(2)))
		if n := changes(); n != 1 {
			t.Errorf("a double click on %s made %d changes", text, n)
		}
	}
	doubleClick("#rules", "Remove", `RULES\s+drop,node=node2`)
	evaluate[string](p, `document.getElementById("rule").value = "drop,node=node3"`)
	doubleClick("#add", "Add rule", "drop,node=node3")
	p.enter("#name", "node3")
	doubleClick("#panel", "Restore", "Freeze")
	doubleClick("#panel", "Pull", "PULLED")
	doubleClick("#panel", "Restore", "ACTIVE")
	f.Softib("fault", "list").Want("node=node2", "node=node3").Reject("node=node1")
}

// key presses Shift first, so that two presses in quick succession are not taken for a key that bounces.
func (p tab) key(keys string) {
	p.t.Helper()
	p.do(chromedp.KeyEvent(kb.Shift), chromedp.KeyEvent(keys))
}

// holdEnter sends what a keyboard does while Enter is held: one event, with the key and its character.
func (p tab) holdEnter() {
	p.t.Helper()
	p.do(chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
		held := input.DispatchKeyEventParams{Type: kb.KeyDown, Key: "Enter", Text: kb.Enter, AutoRepeat: new(true)}
		_, err := cdp.Call(ctx, target, input.DispatchKeyEvent, held)
		return err
	}))
}

// tabTo presses Tab until a button has the focus, and fails the test if that takes more than a few presses.
func (p tab) tabTo(text string, most int) {
	p.t.Helper()
	for range most {
		p.key(kb.Tab)
		if evaluate[string](p, "document.activeElement.textContent") == text {
			return
		}
	}
	p.t.Fatalf("%d Tabs did not reach %s", most, text)
}

func (p tab) wantFocus(text string) {
	p.t.Helper()
	await[bool](p, "(document.activeElement.id || document.activeElement.textContent) === %q", text)
}

func TestByKeyboard(t *testing.T) {
	f := harness.Start(t, "--topology", "star:9")
	_, address := startUI(t, f)
	fillExplanations(t, f, address)
	p := openTab(t, address)
	p.want("#why", "partitioned")
	changes := p.countChanges()

	p.key("/")
	p.wantFocus("name")
	p.enter("#name", "node2")
	p.wantFocus("node2")
	p.tabTo("Isolate", 3)
	p.key(kb.Enter)
	p.wantFocus("Restore")
	p.holdEnter()
	if n := changes(); n != 1 {
		t.Errorf("a key that is held made %d changes", n)
	}
	p.key(kb.Enter)
	p.wantFocus("Freeze")
	p.tabTo("Pull", 5)
	p.key(" ")
	p.wantFocus("Restore")
	p.key(kb.Escape)
	p.wantFocus("Overview")

	t.Log("the focus stays on its row while others overtake it")
	f.Softib("link", "down", "node9:1")
	p.want("#panel", "node9:1")
	p.key("/")
	p.tabTo("node9:1 – switch1:9", 5)
	for node := 1; node < 9; node++ {
		f.Softib("link", "down", fmt.Sprintf("node%d:1", node))
	}
	p.want("#totals", "0 of 9")
	p.wantFocus("node9:1 – switch1:9")
	p.tabTo("Restore", 1)
	p.key(kb.Enter)
	wantPortState(t, f, "node9", "ACTIVE")
	p.want("#totals", "1 of 9")
	p.wantFocus("Restore")

	t.Log("rules")
	p.key("/")
	p.do(chromedp.KeyEvent(kb.Tab, chromedp.KeyModifiers(chromedp.ModifierShift)))
	p.key(kb.Enter)
	p.wantFocus("rule")
	p.key("drop,rate=0.5\r")
	p.want("#rules", "drop")
	p.wantFocus("rule")
	p.do(chromedp.KeyEvent(kb.Tab, chromedp.KeyModifiers(chromedp.ModifierShift)))
	p.key(kb.Enter)
	p.want("#rules", "^None")
	p.wantFocus("rule")
}

func TestFindKnowsEveryAdapter(t *testing.T) {
	shell := harness.Machine(t)
	f := shell.Up("--topology", shell.WriteFile("two.yaml", `version: 1
hosts:
  node1..2: {adapters: 2}
switches: s
cables: ["node1:1 s", "node2:1 s", "node1:2 s", "node2:2 s"]
`))
	second := f.Softib("topology").Find(`^Ca.*"H-(\w{16})".*# "(node2 .*2)"\n\[1\]\((\w+)\)`)
	guid, description, portGUID := second[1], second[2], second[3]
	_, address := startUI(t, f)
	p := openTab(t, address)
	p.want("#shape", "2 hosts")
	withColons := regexp.MustCompile(`(\w{4})\B`).ReplaceAllString(guid, "$1:")
	for _, query := range []string{description, guid, "0x" + guid, "H-" + guid, withColons, portGUID} {
		p.enter("#name", "no such thing")
		p.want("#panel", "No node has “no such thing”")
		p.enter("#name", query)
		p.want("#panel", `^node2\n[^]*ADAPTERS[^]*softib0[^]*softib1\s+0x`+guid+`\s+`+description+`\s+port 2 · LID \d`)
	}
	p.enter("#name", "HCA")
	p.want("#panel", `^2 matches[^]*node1[^]*node2`)
	p.press("#panel", "node1")
	p.want("#panel h3", "^node1$")
	evaluate[bool](p, "(history.back(), true)")
	p.want("#panel h3", "^2 matches$")
}
