package main

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/softib/softib/internal/daemon/control"
)

// progress draws a bar on a terminal while a fabric comes up. The usual library
// imports net/http, which would sit in the memory of every daemon.
type progress struct{ drawn bool }

const clearLine = "\x1b[K" // from the cursor on

func (p *progress) show(report control.Progress) {
	const width = 30
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return
	}
	percent := min(100, 100*report.Done/max(1, report.Total))
	fmt.Fprintf(os.Stderr, "\rsoftib: %s %3d%% |%-*s|%s", report.Stage, percent, width, strings.Repeat("█", percent*width/100), clearLine)
	p.drawn = true
}

func (p *progress) clear() {
	if p.drawn {
		fmt.Fprint(os.Stderr, "\r", clearLine)
	}
}
