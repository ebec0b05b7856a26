package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// guestPatience is Patience for a virtual machine. Its CPU may be emulated, and its first command includes its boot.
const guestPatience = 5 * Patience

// A Guest is a virtual machine in tools/rxe-vm that has a node's adapter. Its Shell runs commands in it as
// root, with no stdin. It sees the machine's programs, those that the harness has built, and the fabric's
// working directory. A command's process group ends with the command.
type Guest struct {
	Shell
	Node string
	// VM is tools/rxe-vm, with softib qemu and QEMU in its process group. Its output has the explanations.
	VM *Process

	fabric    *Fabric
	tolerated *[]string
}

// Boot starts a guest on a node, with further options for tools/rxe-vm. It does not wait, so that
// several guests can boot at once: the first command does. The adapter has no driver yet.
func (f *Fabric) Boot(node string, options ...string) *Guest {
	f.Shell.t.Helper()
	return f.boot(node, append([]string{"--fabric", f.Name, "--node", node}, options...))
}

// BootAt is like Boot, for a node that softib pci serves at a socket.
func (f *Fabric) BootAt(node, socket string, options ...string) *Guest {
	f.Shell.t.Helper()
	return f.boot(node, append([]string{"--socket", socket}, options...))
}

func (f *Fabric) boot(node string, options []string) *Guest {
	s := f.Shell
	s.t.Helper()
	s = s.WithTimeout(max(s.timeout, guestPatience))
	tool, dir := vmTool(s.t), TempDir(s.t)
	argv := slices.Concat([]string{tool, "--keep", dir, "--share", buildDir(s.t)}, options)
	g := &Guest{Shell: s.WithWrapper(tool, "--in", dir, "--"), Node: node, fabric: f, tolerated: new([]string)}
	g.isGuest = true
	g.VM = s.WithEnv("XDG_CACHE_HOME=" + toolCache(s.t)).Start(argv...)
	s.t.Cleanup(func() {
		if s.t.Failed() {
			console, _ := os.ReadFile(filepath.Join(dir, "console")) // a guest that did not start has none
			s.t.Logf("the console of %s:\n%s", node, abridge(string(console)))
		}
		g.PowerOff()
	})
	g.VM.Await("the guest had started", func() bool {
		_, err := os.Stat(filepath.Join(dir, "pid"))
		return err == nil
	})
	return g
}

// QEMU returns the path of a QEMU that has a vfio-user client.
func QEMU(t T) string {
	t.Helper()
	s := Machine(t).WithEnv("XDG_CACHE_HOME=" + toolCache(t)).WithTimeout(vmLifetime)
	return strings.TrimSpace(s.Run(vmTool(t), "--qemu").Stdout)
}

// For returns the same guest for a subtest: the commands that it starts end with t, and fail t.
func (g *Guest) For(t T) *Guest {
	sub := *g
	sub.t, sub.fabric = t, g.fabric.For(t)
	return &sub
}

// Script runs a bash script in the guest, which must succeed. It stops at the first command that fails.
func (g *Guest) Script(format string, args ...any) Result {
	g.t.Helper()
	return g.Run("bash", "-euo", "pipefail", "-c", fmt.Sprintf(format, args...))
}

// LoadDriver loads mlx4, and the interfaces for programs.
func (g *Guest) LoadDriver() {
	g.t.Helper()
	g.Script("modprobe -a mlx4_ib ib_umad rdma_ucm; test -e /sys/class/infiniband/mlx4_0")
}

// AwaitActive waits until the guest's driver says that port 1 is active.
func (g *Guest) AwaitActive() {
	g.t.Helper()
	g.Script("until grep -qsx '4: ACTIVE' /sys/class/infiniband/mlx4_0/ports/1/state; do sleep 0.2; done")
}

// Addr returns the address that StartIPoIB gives ib0.
func (g *Guest) Addr() string {
	g.t.Helper()
	return g.fabric.Addr(g.Node)
}

// StartIPoIB gives ib0 the node's address on a fabric with --namespaces, and waits until it has joined its broadcast group.
func (g *Guest) StartIPoIB() {
	g.t.Helper()
	g.Script(`modprobe ib_ipoib; ip addr replace %s/20 dev ib0; ip link set ib0 up
		until [[ $(</sys/class/net/ib0/carrier) == 1 ]]; do sleep 0.2; done`, g.Addr())
}

// AwaitNVMeDisk waits until the guest has an NVMe disk, and returns its path. It must have no other.
func (g *Guest) AwaitNVMeDisk() string {
	g.t.Helper()
	return strings.TrimSpace(g.Script("until compgen -G '/dev/nvme*n1'; do sleep 0.1; done").Stdout)
}

// PowerOff ends QEMU, and waits until the node is free.
func (g *Guest) PowerOff() {
	g.VM.Signal(unix.SIGCONT)
	g.VM.Signal(unix.SIGTERM)
	select {
	case <-g.VM.exited:
	case <-time.After(Patience):
		g.VM.Kill()
	}
}

// Tolerate lets WantNoWarning pass over the messages that match a regular expression, for a check that provokes them.
func (g *Guest) Tolerate(patterns ...string) { *g.tolerated = append(*g.tolerated, patterns...) }

// rdmaMessage matches what the RDMA drivers, their consumers and a kernel bug print. An emulated guest on a busy
// machine also warns of its clocks and its scheduler.
const rdmaMessage = `(?i)mlx4|infiniband|\bib\d|\bib_|ipoib|rdma|\bmad\b|nvme|iser|scsi|srp|nfs|rpc|\bdma|\bpci|nobody cared|No irq handler|WARNING:|BUG:|Oops`

// WantNoWarning fails the test if a driver has logged a warning or anything worse.
func (g *Guest) WantNoWarning() {
	g.t.Helper()
	for line := range strings.Lines(g.Run("dmesg", "--level", "warn,err,crit,alert,emerg").Stdout) {
		matches := func(pattern string) bool { return compile(pattern).MatchString(line) }
		if matches(rdmaMessage) && !slices.ContainsFunc(*g.tolerated, matches) {
			g.t.Errorf("the kernel of %s has logged: %s", g.Node, strings.TrimSpace(line))
		}
	}
}

// listensInGuest reports whether a TCP port listens in the guest that the Shell belongs to.
func (s Shell) listensInGuest(port int) bool {
	s.t.Helper()
	return s.Try("grep", "-qs", fmt.Sprintf(":%04X 0*:0000 0A", port), "/proc/net/tcp", "/proc/net/tcp6").Status == 0
}
