package survival

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// buggyFabric has a daemon in which pulling a cable panics in a task of the loop, and restoring one blocks the loop for good.
func buggyFabric(t harness.T) *harness.Fabric {
	const anchor = "	return f.cluster.SetLink(port, up)\n"
	const bugs = `	if up { <-make(chan int) }
	f.cluster.Fabric.Loop.Soon(func() { panic("a planted bug") })
`
	s := harness.Machine(t)
	original := filepath.Join(harness.Root(t), "internal/daemon/fabric.go")
	source, err := os.ReadFile(original)
	if err != nil || !strings.Contains(string(source), anchor) {
		t.Fatalf("%s has no place for the bugs: %v", original, err)
	}
	changed := s.WriteFile("fabric.go", strings.Replace(string(source), anchor, bugs+anchor, 1))
	overlay, _ := json.Marshal(map[string]any{"Replace": map[string]string{original: changed}})
	return s.UpWith(harness.BuildGoWith(t, "buggy-softib", "./cmd/softib", "-pgo=off", "-overlay", s.WriteFile("overlay.json", string(overlay))))
}

// complaints takes the harness's own verdict on a test.
type complaints struct {
	harness.T
	text string
}

func (c *complaints) Errorf(format string, args ...any) { c.text += fmt.Sprintf(format, args...) }

func TestAPanicReachesProgramsAndFailsTheRunAndTheTest(t *testing.T) {
	const bug = "a bug in softib has cut short a piece of the fabric's work: a planted bug"
	quiet := &complaints{T: t}
	t.Cleanup(func() {
		if !strings.Contains(quiet.text, bug) {
			t.Errorf("the harness said only %q", quiet.text)
		}
	})
	f := buggyFabric(quiet)
	bystander := f.Node("node1").Start("sh", "-c", "ibv_asyncwatch >/dev/null & read _; kill $!")
	bystander.Await("it has opened its device", func() bool { return f.NodeStatus("node1").Adapters[0].Objects.Contexts > 0 })
	outlasting := f.Node("node2").Start("sh", "-c", "echo ready; cat")
	outlasting.AwaitOutput("ready")

	f.Softib("link", "down", "node3:1")
	bystander.AwaitOutput("^softib: " + bug)
	if result := bystander.Wait(); result.Status != 125 || !result.Has("the run cannot be trusted: "+bug) {
		t.Errorf("the run ended so: %v", result)
	}
	if later := f.Node("node1").Try("true"); later.Status != 0 {
		t.Errorf("a later run was blamed: %v", later)
	}
	if why := f.Softib("why"); !why.Has(`bug +` + bug + `\n.* stack .*fabric\.go`) {
		t.Errorf("%v", why)
	}
	if down := f.Try("down"); down.Status == 0 || !down.Has("cannot be trusted: "+bug) {
		t.Errorf("%v", down)
	}
	outlasting.Wait().WantStatus(125).Want("the run cannot be trusted: " + bug)
}

func pageState(t *testing.T, address string) string {
	response, err := http.Get(strings.Replace(address, "/?", "/api/state?", 1))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return string(text)
}

// wantSilenceExplained checks every kind of client, those that were connected before the silence too.
func wantSilenceExplained(t *testing.T, f *harness.Fabric, silence func(), cause string) (page string) {
	running := f.Node("node1").Start("sh", "-c", "echo ready; read _; exit 0")
	running.AwaitOutput("ready")
	page = f.Shell.Start("softib", "ui", "--fabric", f.Name).AwaitOutput(`^http://\S+`)[0]
	silence()
	said := "fabric " + f.Name + " does not answer: its daemon \\(pid \\d+\\) " + cause
	var commands []*harness.Process
	for _, args := range []string{"status", "why", "run true"} {
		verb, rest, _ := strings.Cut(args, " ")
		commands = append(commands, f.Shell.Start(harness.Argv("softib %s --fabric %s %s", verb, f.Name, rest)...))
	}
	var asked sync.WaitGroup
	asked.Go(func() {
		if text := pageState(t, page); !strings.Contains(text, "does not answer") {
			t.Errorf("the page was told %q", text)
		}
	})
	running.AwaitOutput(said)
	for _, p := range append(commands, running) {
		if result := p.Wait().Want(said); result.Status == 0 {
			t.Errorf("%v", result)
		}
	}
	asked.Wait()
	return page
}

func TestAStoppedDaemonIsNamedAndDownEndsIt(t *testing.T) {
	t.Parallel()
	f := harness.Start(t)
	pid := f.DaemonPID()
	stop := func() { syscall.Kill(pid, syscall.SIGSTOP) }
	page := wantSilenceExplained(t, f, stop, "is stopped; kill -CONT")
	syscall.Kill(pid, syscall.SIGCONT)
	harness.Eventually(t, "the page is live again", func() bool { return strings.Contains(pageState(t, page), `"sample"`) })
	stop()
	f.Softib("down")
	f.Try("status").Want("is not running")
}

func TestAStalledDaemonIsNamedAndDownKillsIt(t *testing.T) {
	t.Parallel()
	f := buggyFabric(t)
	wantSilenceExplained(t, f, func() { f.Try("link", "up", "node3:1").Want("has stalled") }, "has stalled")
	f.Softib("down").Want("was killed")
	f.Softib("up")
	f.Node("node1").Run("ibv_devinfo")
}
