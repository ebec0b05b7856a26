package daemon

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/fault"
	"github.com/softib/softib/internal/goapi"
	"github.com/softib/softib/internal/program/programtest"
	"github.com/softib/softib/internal/shim"
	"github.com/softib/softib/internal/why"
)

func TestABadRequestIsRefusedAndTheConnectionGoesOn(t *testing.T) {
	c := runDaemon(t, "lab", pair).dial()
	for line, want := range map[string]string{
		"":                                  "malformed request",
		"\xff not JSON":                     "malformed request",
		`{"op":7}`:                          "malformed request",
		`{"op":"node","rank":-1}`:           "malformed request",
		`{}`:                                `no operation ""`,
		`{"op":"dance"}`:                    `no operation "dance"`,
		`{"op":"node","node":"node9"}`:      "node9",
		`{"op":"link","port":"node1:9"}`:    "9",
		`{"op":"detail","vertex":-1}`:       "no vertex -1",
		`{"op":"detail","vertex":3}`:        "no vertex 3",
		`{"op":"add-fault","rule":"dance"}`: "dance",
		`{"op":"clear-faults","fault":5}`:   "5",
		`{"op":"capture"}`:                  "sends its file with the request",
		`{"op":"capture","capture":{}}`:     "sends its file with the request",
	} {
		must(io.WriteString(c, line+"\n"))
		c.wantError(want)
	}
	var bugs why.Bugs
	c.do(control.Request{Op: control.OpBugs}, &bugs)
	if bugs.Count > 0 {
		t.Errorf("the requests caused %v", bugs)
	}
}

func TestTooLongARequestEndsOnlyItsConnection(t *testing.T) {
	d := runDaemon(t, "lab", pair)
	c := d.dial()
	padded := func(length int) string {
		const request = `{"op":"programs"}` + "\n"
		return strings.Repeat(" ", length-len(request)) + request
	}
	must(io.WriteString(c, padded(maxRequest)))
	if reply := c.next(); reply.Result == nil {
		t.Errorf("a request of the longest length got %+v", reply)
	}
	must(io.WriteString(c, padded(maxRequest+1)))
	c.wantError("a request is at most 4096 bytes")
	c.wantHangUp()
	d.starter.do(hello, nil)
}

func TestAClientThatStopsHalfWayHoldsUpNobody(t *testing.T) {
	d := runDaemon(t, "lab", pair)
	must(io.WriteString(d.dial(), `{"op":"sta`))
	d.starter.do(control.Request{Op: control.OpStatus}, nil)
	d.starter.Close()
	d.awaitEnd()
}

func TestAnotherUserMayOnlyLook(t *testing.T) {
	d := runDaemon(t, "lab", pair)
	other := d.dialAs(func(c *client) { c.isOtherUser = true })
	for _, op := range []control.Op{
		control.OpKeep, control.OpStop, control.OpLink, control.OpCapture, control.OpEndCapture, control.OpRuntime,
		control.OpAddFault, control.OpClearFaults, control.OpNodeFault, control.OpReserve, "an operation yet to be written",
	} {
		other.wantRefusal(control.Request{Op: op}, "only the owner of fabric lab")
	}
	for _, op := range readingOps {
		other.do(control.Request{Op: op, Version: control.Version}, nil)
	}
	d.wantRunning(2)
}

func TestOnlyTheOwnerAndTheAllowedUsersAreAdmitted(t *testing.T) {
	owner := uint32(os.Geteuid())
	other, stranger := owner+1, owner+2
	d := runDaemon(t, "lab", control.Shape{Topology: "star:2", AllowUsers: control.Users("").With(other)})
	for uid, admitted := range map[uint32]bool{owner: true, other: true, stranger: false, 0: owner == 0} {
		if err := d.admitUser(uid); admitted != (err == nil) || !admitted && !errors.Is(err, unix.EACCES) {
			t.Errorf("user %d got %v", uid, err)
		}
	}
	if err := d.fabric.programs.AdmitUser(stranger); !errors.Is(err, unix.EACCES) {
		t.Errorf("a stranger's program got %v", err)
	}
	c := d.dialAs(func(c *client) { c.refusal = d.admitUser(stranger) })
	c.wantError("--allow-user")
	c.wantHangUp()
}

func TestADaemonThatIsShortOfDescriptorsCanStillBeEnded(t *testing.T) {
	d := runDaemon(t, "lab", pair)
	c := d.dialAs(func(c *client) { c.descriptorErr = unix.ENFILE })
	c.wantRefusal(control.Request{Op: control.OpHello, Version: control.Version, Hold: true}, unix.ENFILE.Error())
	c.do(hello, nil)
	c.send(control.Request{Op: control.OpStop})
	c.wantEnded("was ended by softib down")
}

func TestRanksCountRoundTheNodes(t *testing.T) {
	d := runDaemon(t, "lab", pair)
	for rank, want := range []string{"node1", "node2", "node1"} {
		var node control.Node
		d.starter.do(control.Request{Op: control.OpNode, Rank: new(uint(rank))}, &node)
		if !slices.Contains(node.Environment, shim.NodeVariable+"="+want) || !slices.Contains(node.Environment, control.FabricVariable+"="+string(d.place)) {
			t.Errorf("rank %d has %q, want %s", rank, node.Environment, want)
		}
	}
}

func TestStatusShowsProgramsAndLinks(t *testing.T) {
	d := runDaemon(t, "lab", pair)
	for _, node := range []string{"node2", "node1", "node2"} {
		d.openDevice(node)
	}
	d.starter.do(control.Request{Op: control.OpLink, Port: "node1:1"}, nil)
	var s control.Status
	d.starter.do(control.Request{Op: control.OpStatus}, &s)
	want := []control.ProgramStatus{{PID: os.Getpid(), Name: "app", Node: "node2"}, {PID: os.Getpid(), Name: "app", Node: "node1"}}
	if !slices.Equal(s.Programs, want) {
		t.Errorf("the programs are %v, want %v", s.Programs, want)
	}
	first, second := s.Nodes[0].Adapters[0], s.Nodes[1].Adapters[0]
	if first.Ports[0].State != "DOWN" || second.Ports[0].State != "ACTIVE" || second.Objects.Contexts != 2 {
		t.Errorf("the adapters are %+v and %+v", first, second)
	}
}

func TestAClientsOwnRulesEndWithIt(t *testing.T) {
	d := runDaemon(t, "lab", pair)
	c := d.dial()
	var lasting fault.ID
	c.do(control.Request{Op: control.OpAddFault, Rule: "drop,rate=0.5", Own: true}, nil)
	c.do(control.Request{Op: control.OpAddFault, Rule: "drop,rate=0.1"}, &lasting)
	c.Close()
	d.wantRunning(1)
	var faults control.Faults
	d.starter.do(control.Request{Op: control.OpFaults}, &faults)
	if len(faults.Rules) != 1 || faults.Rules[0].ID != lasting {
		t.Errorf("the rules are %+v, want only %v", faults.Rules, lasting)
	}
}

func TestACaptureIsWrittenOutBeforeTheFabricEnds(t *testing.T) {
	d := runDaemon(t, "lab", pair)
	c := must(control.Dial(d.place, false))
	defer c.Close()
	file := must(os.Create(filepath.Join(t.TempDir(), "capture")))
	defer file.Close()
	reports := must(c.StartCapture(file, control.Capture{Keep: true}))
	d.starter.Close()
	if report, ok := <-reports; !ok || report.Error != "" || must(file.Stat()).Size() == 0 {
		t.Errorf("the report is %+v, %v", report, ok)
	}
}

func TestAProgramBelongsToTheRunAboveIt(t *testing.T) {
	d := runDaemon(t, "lab", pair) // this process is the starter, and so stands for softib run
	d.starter.do(control.Request{Op: control.OpBeginRun}, nil)
	child := exec.Command("cat")
	input := must(child.StdinPipe())
	check(child.Start())
	defer child.Wait()
	defer input.Close()
	d.poller.Do(func() {
		for _, pid := range []int{child.Process.Pid, os.Getppid()} {
			assignToRun(pid, d.clientAbove(pid))
			d.fabric.log().Record(&why.Program{PID: pid}, why.Refusal, 0, "refused")
			d.fabric.log().Record(&why.Program{PID: pid}, why.Violation, 0, "violated")
		}
	})
	for _, op := range []control.Op{control.OpRefusals, control.OpViolations} {
		var entries []why.Entry
		d.starter.do(control.Request{Op: op}, &entries)
		if len(entries) != 1 || entries[0].PID != child.Process.Pid {
			t.Errorf("the run's %s are %v, want only its child's", op, entries)
		}
	}
}

func TestARunIsNotBlamedForAnEarlierProgramWithTheSamePID(t *testing.T) {
	const pid = 12345
	d := runDaemon(t, "lab", pair)
	record := func(text string) {
		program := &why.Program{PID: pid}
		d.fabric.log().Record(program, why.Refusal, 0, text)
		d.fabric.log().Record(program, why.Violation, 0, text)
	}
	d.poller.Do(func() { record("earlier") })
	run := d.dialAs(func(c *client) { c.adopt(pid) })
	d.poller.Do(func() { record("its own") })
	for _, op := range []control.Op{control.OpRefusals, control.OpViolations} {
		var entries []why.Entry
		run.do(control.Request{Op: op}, &entries)
		if len(entries) != 1 || entries[0].Text != "its own" {
			t.Errorf("the run's %s are %v", op, entries)
		}
	}
}

func TestMain(m *testing.M) {
	programtest.DropIPCLock()
	m.Run()
}

func TestAGoProgramIsHeldToTheMemlockLimit(t *testing.T) {
	const limit = 64 << 10
	programtest.LimitMemlock(t, limit)
	pages := must(unix.Mmap(-1, 0, limit, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANON))
	defer unix.Munmap(pages)
	for shape, want := range map[control.Shape]error{{}: nil, {Memlock: true}: unix.ENOMEM, {Strict: true}: unix.ENOMEM} {
		d := runDaemon(t, "lab", shape)
		register := func(node string) error {
			device, _ := d.openDevice(node)
			var pd goapi.AllocPD
			check(device.Call(&pd))
			return device.Call(&goapi.RegisterMR{Region: goapi.Region{PD: pd.Handle}, Memory: goapi.MemoryOf(pages)})
		}
		check(register("node1"))
		err := register("node2")
		var log []why.Entry
		d.starter.do(control.Request{Op: control.OpWhy}, &log)
		if !errors.Is(err, want) || len(log) != 1 || !strings.Contains(log[0].Text, "128 KiB would be pinned in all") {
			t.Errorf("with %+v, the second device's registration gave %v, and the log is %v", shape, err, log)
		}
	}
}
