package explore

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
	"github.com/softib/softib/internal/explore"
)

// compile returns the command of one of the programs in testdata.
func compile(t *testing.T, program string) []string {
	path := harness.CompileC(t, "testdata/"+program+".c", "-libverbs", "-lrdmacm")
	if program != "connected" {
		return []string{path}
	}
	// The client does not start if the server has failed before it listens.
	const script = `softib run --node node2 -- "$0" & softib wait node2:7471 && "$0" node2 && wait $!`
	return []string{"sh", "-c", script, path}
}

// search gives the programs, which wait for at most 3 s, time to fail cleanly. Most of its runs only sleep.
func search(t *testing.T, sh harness.Shell, maxRuns int, command []string) (report explore.Report, status int) {
	t.Helper()
	r := sh.WithTimeout(3 * harness.Patience).Try(append(harness.Argv("softib explore --json --timeout 7s --jobs 8 --max-runs %d --", maxRuns), command...)...)
	if err := json.Unmarshal([]byte(r.Stdout), &report); err != nil {
		t.Fatalf("%v: %v", err, r)
	}
	return report, r.Status
}

func TestPlantedBugsAreFound(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	harness.Require(t, "gdb")
	for _, bug := range []struct {
		program, name string
		maxRuns       int
		outcome       explore.Outcome
		rules, place  string
	}{
		{"reliable", "unchecked-call", 25, explore.Crash, `^fail,verb=reg_mr`, "post_receive"},
		{"reliable", "double-free", 25, explore.Crash, `^fail,verb=create_qp`, "create_qp"},
		{"reliable", "ignored-status", 25, explore.Hang, ``, "await_question"},
		{"reliable", "no-timeout", 25, explore.Hang, ``, "await_question"},
		{"reliable", "assumed-order", 25, explore.Crash, `^(hold|drop)`, "await_answer"},
		{"reliable", "assertion", 25, explore.Crash, ``, "await_question"},
		{"reliable", "early-teardown", 45, explore.Strict, `^fail,verb=alloc_pd.*nth=2`, ""},
		{"reliable", "unchecked-retry", 50, explore.Crash, `^fail,verb=reg_mr.*nth=1 fail,verb=reg_mr.*nth=2$`, "post_receive"},
		{"datagrams", "lost-datagram", 25, explore.Hang, ``, "next_number"},
		{"datagrams", "duplicate", 25, explore.Crash, `^duplicate`, "collect"},
		{"datagrams", "reordering", 25, explore.Crash, `^reorder`, "collect"},
		{"connected", "unhandled-event", 25, explore.Hang, `^timeout,message=req`, "expect"},
		{"connected", "dead-peer", 60, explore.Hang, ``, "receive_one"},
	} {
		t.Run(bug.name, func(t *testing.T) {
			t.Parallel()
			sh := harness.Unprivileged(t).WithEnv("BUG=" + bug.name)
			report, status := search(t, sh, bug.maxRuns, compile(t, bug.program))
			if status != 1 || len(report.Findings) != 1 {
				t.Fatalf("exit status %d, with\n%v", status, &report)
			}
			f := report.Findings[0]
			isPlace := func(frame explore.Frame) bool { return frame.Function == bug.place }
			isAtPlace := func(thread explore.Thread) bool { return slices.ContainsFunc(thread.Stack, isPlace) }
			if f.Outcome != bug.outcome || !regexp.MustCompile(bug.rules).MatchString(strings.Join(f.Rules, " ")) ||
				bug.place != "" && !slices.ContainsFunc(f.Threads, isAtPlace) {
				t.Fatalf("want a %s in %s, got\n%v", bug.outcome, bug.place, &report)
			}
			if f.Outcome != explore.Hang {
				again := sh.Try("sh", "-c", f.Repeat+"; echo status $?")
				again.Want(map[explore.Outcome]string{explore.Crash: `status 13[49]`, explore.Strict: `--strict fails the run`}[f.Outcome])
			}
		})
	}
}

func TestMendedTwinsHaveNoFindings(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	for program, maxRuns := range map[string]int{"reliable": 60, "datagrams": 60, "connected": 130} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			report, status := search(t, harness.Unprivileged(t), maxRuns, compile(t, program))
			if status != 0 || report.Runs != maxRuns || report.Pairs == 0 || report.Outcomes[explore.Fail] == 0 || report.Unfired > report.Pairs+maxRuns/10 {
				t.Errorf("exit status %d, with %d rules that never fired:\n%v", status, report.Unfired, &report)
			}
		})
	}
}

func TestACommandThatFailsWithNoFault(t *testing.T) {
	t.Parallel()
	app := compile(t, "reliable")[0]
	for script, want := range map[string]string{
		app + "; echo broken; exit 3":                    `(?s)exit status 3.*Output: +broken.*It fails with no fault`,
		app + " && mkdir flip || { rmdir flip; false; }": `It is flaky`,
	} {
		harness.Unprivileged(t).Try("softib", "explore", "--jobs", "1", "--", "sh", "-c", script).Want(want).WantStatus(2)
	}
	for argv, want := range map[string]string{
		"true":                  `"true" cannot be explored: it passed without using the fabric`,
		"--max-runs 0 true":     `--max-runs must be at least 1`,
		"--junit no/where true": `no/where: no such file`,
	} {
		harness.Unprivileged(t).Try(harness.Argv("softib explore %s", argv)...).Want(want).WantStatus(125)
	}
}

func TestACrashIsFoundBehindAScriptThatHidesIt(t *testing.T) {
	t.Parallel()
	sh := harness.Unprivileged(t).WithEnv("BUG=unchecked-call")
	script := fmt.Sprintf("%s >/dev/null 2>&1; true", compile(t, "reliable")[0])
	sh.Try("softib", "explore", "--max-runs", "25", "--jobs", "8", "--junit", "out.xml", "--", "sh", "-c", script).
		Want(`^1\. crash: SIGSEGV: reliable\S* on node1, in post_receive \(.*planted.h:\d+\)`, `Why: .* made ibv_reg_mr fail with ENOMEM`, `^1 finding in 25 runs`)
	sh.Run("/usr/bin/python3", "-c", `import xml.etree.ElementTree as x; print([f.get("type") for f in x.parse("out.xml").iter("failure")])`).Want(`\['crash'\]`)
}
