package guest

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/e2e/harness"
	"github.com/softib/softib/internal/process"
)

// These tests run QEMU with its CPU stopped, which takes a moment, and talk to its monitor.

const adapterOnBus = `PCI device 15b3:673c`

func paused(qemu string, args ...string) []string {
	return slices.Concat([]string{qemu, "-S", "-nodefaults", "-display", "none", "-monitor", "stdio"}, args)
}

// softibQEMU returns a command line whose flags are split at spaces.
func softibQEMU(flags string, qemu []string) []string {
	return slices.Concat(harness.Argv("softib qemu %s --", flags), qemu)
}

// startPaused returns once QEMU has the adapter on its bus.
func startPaused(s harness.Shell, argv []string) *harness.Process {
	p := s.Start(argv...)
	io.WriteString(p.Stdin, "info pci\n")
	p.AwaitOutput(adapterOnBus)
	return p
}

func quit(p *harness.Process) harness.Result {
	io.WriteString(p.Stdin, "info memory_size_summary\nquit\n")
	p.Await("QEMU had quit", p.Exited)
	return p.Wait()
}

func guestsOf(f *harness.Fabric) []control.ProgramStatus {
	var status control.Status
	f.Status(&status)
	return slices.DeleteFunc(status.Programs, func(p control.ProgramStatus) bool { return !p.IsGuest })
}

// attachedBySocket returns the arguments that the manual gives for softib pci.
func attachedBySocket(socket string) []string {
	return append(harness.Argv("-m 64M -object memory-backend-memfd,id=ram,size=64M,share=on -machine memory-backend=ram"), deviceAt(socket)...)
}

func deviceAt(socket string) []string {
	return []string{"-device", fmt.Sprintf(`{"driver":"vfio-user-pci","socket":{"type":"unix","path":%q}}`, socket)}
}

func startPCI(f *harness.Fabric, node, socket string) *harness.Process {
	p := f.Shell.Start("softib", "pci", "--fabric", f.Name, "--node", node, "--socket", socket)
	p.AwaitOutput("serving on fabric")
	return p
}

func TestQEMUsMemoryIsSharedHoweverItIsSpelt(t *testing.T) {
	qemu, f := harness.QEMU(t), harness.Start(t, "--adapter", "mlx4")
	for args, mebibytes := range map[string]int{
		"":                                 128,
		"-m 96 -M q35":                     96,
		"--m size=0.25G,slots=2,maxmem=1G": 256,
		"-machine type=pc,memory.size=80M": 80,
		"-m 64 -object memory-backend-memfd,id=m,size=64M -machine q35 -machine memory-backend=m":                                                                       64,
		"-m 64 -object memory-backend-ram,id=m,size=64M,share=on -M memory-backend=m":                                                                                   64,
		"-m 64 -object memory-backend-file,id=a,size=32M,mem-path=/dev/shm,share=on -object memory-backend-memfd,id=b,size=32M -numa node,memdev=a -numa node,memdev=b": 64,
	} {
		p := startPaused(f.Shell, softibQEMU("--fabric "+f.Name, paused(qemu, strings.Fields(args)...)))
		quit(p).WantStatus(0).Want(fmt.Sprintf(`base memory: %d\b`, mebibytes<<20)).Reject("softib:")
	}
}

func TestAFabricThatAGuestStartsHasMLX4AndLastsAsLongAsTheGuest(t *testing.T) {
	qemu, s := harness.QEMU(t), harness.Machine(t)
	guest := startPaused(s, softibQEMU("--node node2", paused(qemu)))
	s.Run("softib", "run", "--node", "node1", "--", "ibv_devinfo").Want(`vendor_part_id:\s+26428`)
	s.Run("softib", "status").Want(`on-demand`, `^\d+ +guest +node2$`)
	quit(guest).WantStatus(0)
	harness.Eventually(t, "the fabric has ended", func() bool { return s.Try("softib", "status").Status != 0 })
}

func TestAGuestGetsEachOfItsNodesAdapters(t *testing.T) {
	qemu, s := harness.QEMU(t), harness.Machine(t)
	s.WriteFile("rails.yaml", "version: 1\nhosts:\n  big: {adapters: 2}\nswitches: [s]\ncables: [\"big:1 s\", \"big:2 s\"]\n")
	guest := startPaused(s, softibQEMU("--topology rails.yaml", paused(qemu)))
	quit(guest).WantStatus(0).Want(`(?s)` + adapterOnBus + `.*` + adapterOnBus)
}

func TestEachObstacleIsNamedWithItsMend(t *testing.T) {
	harness.Require(t, "qemu-system-x86_64")
	qemu, s := harness.QEMU(t), harness.Machine(t)
	soft := s.Up()
	for want, argv := range map[string][]string{
		`QEMU [\d.]+ is too old.*install QEMU 10.1`: softibQEMU("--private", []string{"nice", "qemu-system-x86_64"}),
		`"m" is not shared.*share=on`:               softibQEMU("--private", paused(qemu, "-object", "memory-backend-ram,id=m,size=128M", "-M", "memory-backend=m")),
		`that of node1 is soft.*--adapter mlx4`:     softibQEMU("--fabric "+soft.Name, paused(qemu)),
		`node1 has RoCE.*--link-layer ib`:           softibQEMU("--link-layer roce", paused(qemu)),
		`no node "node9"; its nodes are node1`:      softibQEMU("--private --node node9", paused(qemu)),
		`qemu needs QEMU's command line`:            softibQEMU("", nil),
		`--require-traffic fails the run`:           softibQEMU("--private --require-traffic", []string{"true"}),
		`drop,rate=0.5.* never`:                     softibQEMU("--fault drop,rate=0.5,class=data", []string{"true"}),
	} {
		s.Try(argv...).WantStatus(125).Want(want)
	}
	s.Try(softibQEMU("--private", []string{"qemu-system-none"})...).WantStatus(127)
	s.Run("softib", "doctor").Want(`^note +qemu +QEMU [\d.]+ is too old`)
	s.Run("sh", "-c", `PATH=$0:$PATH softib doctor`, filepath.Dir(qemu)).Want(`^ok +qemu `)
}

func TestQEMUsSignalsAndStatusAreTheCommands(t *testing.T) {
	qemu, f := harness.QEMU(t), harness.Start(t, "--adapter", "mlx4")
	start := func() *harness.Process { return startPaused(f.Shell, softibQEMU("--fabric "+f.Name, paused(qemu))) }
	f.Shell.Try(softibQEMU("--fabric "+f.Name, paused(qemu, "-kernel", "missing"))...).WantStatus(1)

	p := start()
	unix.Kill(p.PID(), unix.SIGTERM)
	p.Wait().WantStatus(0).Want("terminating on signal 15")

	p = start()
	unix.Kill(guestsOf(f)[0].PID, unix.SIGKILL)
	p.Wait().WantStatus(128 + int(unix.SIGKILL))

	p = start()
	orphan := guestsOf(f)[0].PID
	unix.Kill(p.PID(), unix.SIGKILL)
	harness.Eventually(t, "QEMU has ended with the command", func() bool { return !isRunning(orphan) && len(guestsOf(f)) == 0 })
	f.Shell.Run("sh", "-c", `ls -A "$XDG_RUNTIME_DIR/softib"`).Reject("guest")
}

func isRunning(pid int) bool {
	_, found := process.Lookup(pid)
	return found
}

func TestANodeHasOneGuestOrAnyNumberOfPrograms(t *testing.T) {
	qemu := harness.QEMU(t)
	for _, shape := range []string{"--adapter mlx4", "--adapter mlx4 --namespaces"} {
		f := harness.Start(t, strings.Fields(shape)...)
		onNode1 := softibQEMU("--node node1 --fabric "+f.Name, paused(qemu))

		program := f.Node("node1").Start("stdbuf", "-oL", "ibv_asyncwatch")
		program.AwaitOutput("async event FD")
		f.Shell.Try(onNode1...).WantStatus(125).Want(`node1 is in use by ibv_asyncwatch \(pid \d+\).*--node`)
		program.Kill()
		harness.Eventually(t, "the program has gone", func() bool { return f.Softib("status").Has("No programs") })

		guest := startPaused(f.Shell, onNode1)
		inUse := fmt.Sprintf(`node1 is in use by a guest \(pid %d\).*--node`, guestsOf(f)[0].PID)
		f.Shell.Try(onNode1...).WantStatus(125).Want(inUse)
		f.Node("node1").Try("ibv_devinfo").WantStatus(125).Want(inUse)
		f.Shell.Try("softib", "run", "--fabric", f.Name, "--", "ibv_devinfo").Want(inUse).Reject("PORT_")
		f.Try("wait", "node1:18515").WantStatus(1).Want("cannot see what listens in it")
		f.Node("node2").Run("ibv_devinfo").Want("PORT_ACTIVE")

		quit(guest).WantStatus(0)
		harness.Eventually(t, "programs have the port again", func() bool { return f.Node("node1").Run("ibv_devinfo").Has("PORT_ACTIVE") })
	}
}

func TestPCIServesOneQEMUAfterAnotherAndKeepsNothing(t *testing.T) {
	qemu, f := harness.QEMU(t), harness.Start(t, "--adapter", "mlx4")
	attached := paused(qemu, attachedBySocket("s.sock")...)
	before := f.Holdings()
	server := startPCI(f, "node1", "s.sock")
	f.Shell.Run("stat", "-c", "%A", "s.sock").Want(`^srw-------$`)

	first := startPaused(f.Shell, attached)
	if f.Shell.Try(attached...).Status == 0 {
		t.Error("a second QEMU has started on the same node")
	}
	server.AwaitOutput(fmt.Sprintf(`node1 is in use by a guest \(pid %d\): end that QEMU`, first.PID()))
	first.Kill()

	quit(startPaused(f.Shell, attached)).WantStatus(0)

	last := startPaused(f.Shell, attached)
	server.Signal(unix.SIGINT)
	server.Succeed()
	f.Shell.Run("test", "!", "-e", "s.sock")
	f.WantNoLeakSince(before)
	quit(last)
}

func TestPCIExplainsMemoryThatIsNotShared(t *testing.T) {
	qemu, f := harness.QEMU(t), harness.Start(t, "--adapter", "mlx4")
	for _, memory := range []string{"-m 64M", "-m 64M -object memory-backend-memfd,id=m,size=64M,share=off -M memory-backend=m"} {
		server := startPCI(f, "node1", "s.sock")
		client := f.Shell.Start(paused(qemu, append(strings.Fields(memory), deviceAt("s.sock")...)...)...)
		server.AwaitOutput(`memory is not shared.*give QEMU -object memory-backend-memfd,.*share=on`)
		client.Kill()
		server.Signal(unix.SIGTERM)
		server.Succeed()
	}
}

func TestPCIWarnsOfAPartOfMemoryThatIsNotShared(t *testing.T) {
	const warning = `memory is not shared in the 32 MiB at 0x100000000.*share=on`
	qemu, f := harness.QEMU(t), harness.Start(t, "--adapter", "mlx4")
	server := startPCI(f, "node1", "s.sock")
	shared := append(attachedBySocket("s.sock"), "-vga", "std")
	quit(startPaused(f.Shell, paused(qemu, shared...)))
	f.Softib("why").Reject("not shared")

	private := harness.Argv("-m slots=1,maxmem=1G -object memory-backend-ram,id=more,size=32M -device pc-dimm,memdev=more")
	startPaused(f.Shell, paused(qemu, append(shared, private...)...))
	server.AwaitOutput(warning)
}

func TestPCIReplacesOnlyAStaleSocket(t *testing.T) {
	f := harness.Start(t, "--adapter", "mlx4")
	refusal := func(socket string) harness.Result {
		return f.Try("pci", "--node", "node2", "--socket", socket).WantStatus(1)
	}
	file := f.Shell.WriteFile("file", "data")
	refusal("file").Want("file exists and is not a socket")
	if text, _ := os.ReadFile(file); string(text) != "data" {
		t.Errorf("the file now holds %q", text)
	}
	refusal(strings.Repeat("x", 108)).Want("Linux allows 107")
	refusal("missing/s.sock").Want("missing/s.sock.*no such file")

	server := startPCI(f, "node1", "s.sock")
	refusal("s.sock").Want("another process is listening on s.sock")
	server.Kill()
	harness.Eventually(t, "the node is free", func() bool { return len(guestsOf(f)) == 0 })
	f.Shell.Run("test", "-S", "s.sock")
	startPCI(f, "node1", "s.sock")
}

func TestNodeFaultsReachQEMU(t *testing.T) {
	qemu := harness.QEMU(t)
	for _, shape := range []string{"--adapter mlx4", "--adapter mlx4 --namespaces"} {
		f := harness.Start(t, strings.Fields(shape)...)
		onNode2 := softibQEMU("--node node2 --fabric "+f.Name, paused(qemu))
		guest := startPaused(f.Shell, onNode2)
		pid := guestsOf(f)[0].PID
		for _, action := range []string{"freeze", "restore", "isolate"} {
			f.Softib("node", action, "node2").Reject("warning")
			p, _ := process.Lookup(pid)
			if p.PID != pid || p.IsStopped() != (action == "freeze") {
				t.Errorf("after %s, QEMU is %+v", action, p)
			}
		}
		f.Softib("node", "crash", "node2")
		guest.Wait().WantStatus(128 + int(unix.SIGKILL))
		f.Shell.Try(onNode2...).WantStatus(125).Want("node2 cannot start a guest, because it is crashed; softib node restore")
		f.Softib("node", "restore", "node2")
		quit(startPaused(f.Shell, onNode2)).WantStatus(0)
	}
}

func TestAGuestOutlastsItsFabric(t *testing.T) {
	qemu, f := harness.QEMU(t), harness.Start(t, "--adapter", "mlx4")
	guest := startPaused(f.Shell, softibQEMU("--fabric "+f.Name, paused(qemu)))
	server := startPCI(f, "node2", "s.sock")
	f.Softib("down")
	server.Wait().WantStatus(1).Want("was ended by softib down")
	guest.AwaitOutput("was ended by softib down")
	quit(guest).WantStatus(0).Want("base memory")
}

func TestAScriptCanRunGuestsOnItsOwnFabric(t *testing.T) {
	qemu, s := harness.QEMU(t), harness.Machine(t)
	for _, shape := range []string{"--adapter mlx4", "--adapter mlx4 --namespaces"} {
		script := harness.Argv("softib run %s -- env", shape)
		quit(startPaused(s, append(script, softibQEMU("--node node2", paused(qemu))...))).WantStatus(0).Reject("softib:")
	}
}
