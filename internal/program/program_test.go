package program

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/program/programtest"
	"github.com/softib/softib/internal/why"
)

var node1, node2 = &cluster.Host{Name: "node1"}, &cluster.Host{Name: "node2"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// self describes the test's own process as a server would.
func self(hasShim bool) Peer {
	return Peer{
		Credentials: unix.Ucred{Pid: int32(os.Getpid()), Uid: uint32(os.Geteuid())}, Guard: memory.OwnGuard(), HasShim: hasShim,
		Mem:  must(unix.Open("/proc/self/mem", unix.O_RDWR|unix.O_CLOEXEC, 0)),
		Maps: must(unix.Open("/proc/self/maps", unix.O_RDONLY|unix.O_CLOEXEC, 0)),
	}
}

func start(t *testing.T, r *Registry, peer Peer, host *cluster.Host) *Program {
	p := r.Open(peer)
	t.Cleanup(p.Close)
	p.Start(host, "app")
	return p
}

// mapPages maps a file, or anonymous memory if fd is -1, and returns its address.
func mapPages(t *testing.T, fd, length int) uint64 {
	flags := unix.MAP_PRIVATE
	if fd < 0 {
		flags |= unix.MAP_ANON
	}
	bytes := must(unix.Mmap(fd, 0, length, unix.PROT_READ|unix.PROT_WRITE, flags))
	t.Cleanup(func() { unix.Munmap(bytes) })
	return memory.AddrOf(bytes)
}

func TestAdmitChecksTheUserAndTheDescriptors(t *testing.T) {
	pair := must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	defer unix.Close(pair[0])
	defer unix.Close(pair[1])
	r := NewRegistry(Config{Log: new(why.Log)})
	if peer, err := r.Admit(pair[0]); err != nil || int(peer.Pid) != os.Getpid() || int(peer.Uid) != os.Geteuid() {
		t.Errorf("admitted %+v with %v", peer, err)
	}
	r.Descriptors = 0
	if _, err := r.Admit(pair[0]); !errors.Is(err, unix.ENFILE) {
		t.Errorf("with no descriptor to spare, got %v", err)
	}
	r.AdmitUser = func(uint32) error { return why.Errorf(unix.EACCES, "not this user") }
	if _, err := r.Admit(pair[0]); !errors.Is(err, unix.EACCES) {
		t.Errorf("a user who is not allowed got %v", err)
	}
	if entries := r.Log.Entries(); len(entries) != 2 || entries[1].Kind != why.Refusal || entries[1].Text != "not this user" {
		t.Errorf("the log has %v, want both refusals", entries)
	}
}

func TestTheDaemonHearsOnceOfEachProgramThatStarted(t *testing.T) {
	r := NewRegistry(Config{Log: new(why.Log)})
	var counts []int
	r.OnStart = func(*Program) { counts = append(counts, r.Len()) }
	r.OnEnd = r.OnStart
	r.Open(self(false)).Close()
	first, second := start(t, r, self(true), node1), start(t, r, self(false), node1)
	first.Close()
	first.Close()
	second.Close()
	if !slices.Equal(counts, []int{1, 2, 1, 0}) || len(r.processes) != 0 {
		t.Errorf("the daemon saw %v programs, and %d processes are left", counts, len(r.processes))
	}
}

func TestAProcessIsListedOnceForEachNode(t *testing.T) {
	r := NewRegistry(Config{Log: new(why.Log)})
	unseen := Peer{Mem: -1, Maps: -1} // from another PID namespace, and with no guard page
	programs := []*Program{
		start(t, r, self(false), node1), start(t, r, self(false), node2), start(t, r, self(false), node1),
		start(t, r, unseen, node1), start(t, r, unseen, node1),
	}
	for i, p := range programs {
		p.Memory.Usage.Shared = 1 << i
	}
	entry := func(pid int, host *cluster.Host, bytes uint64) Listing {
		return Listing{PID: pid, Name: "app", Host: host, Memory: memory.Usage{Shared: bytes}}
	}
	want := []Listing{entry(os.Getpid(), node1, 1+4), entry(os.Getpid(), node2, 2), entry(0, node1, 8), entry(0, node1, 16)}
	if got := r.List(); !slices.Equal(got, want) {
		t.Errorf("listed %v, want %v", got, want)
	}
	programs[1].Close()
	if got := r.MemoryUsage().Shared; got != 31 || len(r.List()) != 3 {
		t.Errorf("after one has ended, the usage is %d and the list %v", got, r.List())
	}
}

func TestAnotherUsersMemoryIsReachedOnlyThroughItsDescriptor(t *testing.T) {
	r, addr := NewRegistry(Config{Log: new(why.Log)}), mapPages(t, -1, 1<<16)
	otherUser := self(false)
	otherUser.Credentials.Uid++
	p := start(t, r, otherUser, node1)
	if err := memory.ReadAt(p.Memory, addr, make([]byte, 1<<16)); err != nil || p.Memory.Usage != (memory.Usage{ProcMem: 1 << 16}) {
		t.Errorf("the read gave %v, and went by %+v", err, p.Memory.Usage)
	}
	otherUser.Mem, otherUser.Maps = -1, -1
	if memory.ReadAt(start(t, r, otherUser, node1).Memory, addr, make([]byte, 1)) == nil {
		t.Error("the daemon read the memory of another user who passed no descriptor")
	}
}

func TestMain(m *testing.M) {
	programtest.DropIPCLock()
	m.Run()
}

func TestMemlockIsCountedOverAllTheDevicesOfAProcess(t *testing.T) {
	const limit = 64 << 10
	programtest.LimitMemlock(t, limit)
	addr := mapPages(t, -1, limit)
	for _, hasShim := range []bool{true, false} {
		r := NewRegistry(Config{Log: new(why.Log), Memlock: true})
		first, second := start(t, r, self(hasShim), node1), start(t, r, self(hasShim), node2)
		must(first.Memory.Register(addr, limit, true))
		for _, p := range []*Program{first, second} {
			if _, err := p.Memory.Register(addr, 1, true); !errors.Is(err, unix.ENOMEM) {
				t.Errorf("with the shim %v, a page past the limit on %s gave %v", hasShim, p.Node, err)
			}
		}
		first.Close()
		if _, err := second.Memory.Register(addr, limit, true); err != nil {
			t.Errorf("with the shim %v, a closed device still counts: %v", hasShim, err)
		}
	}
}

func TestByDefaultAProcessIsWarnedOnceOfTheMemlockLimit(t *testing.T) {
	const limit = 64 << 10
	programtest.LimitMemlock(t, limit)
	r, addr := NewRegistry(Config{Log: new(why.Log)}), mapPages(t, -1, limit)
	for _, host := range []*cluster.Host{node1, node2} {
		p := start(t, r, self(false), host)
		must(p.Memory.Register(addr, limit, true))
		must(p.Memory.Register(addr, limit, true))
	}
	entries := r.Log.Entries()
	if len(entries) != 1 || entries[0].Count != 1 || entries[0].Kind != why.Warning || !strings.Contains(entries[0].Text, "would refuse this registration with ENOMEM") {
		t.Errorf("the log has %v, want one warning", entries)
	}
}

func TestATruncatedFileMakesTheSameUsersRegionsStale(t *testing.T) {
	file := must(os.CreateTemp(t.TempDir(), ""))
	defer file.Close()
	length := os.Getpagesize()
	must(file.Write(make([]byte, length)))
	var st unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &st); err != nil {
		t.Fatal(err)
	}
	addr := mapPages(t, int(file.Fd()), length)
	for _, strict := range []bool{false, true} {
		r, otherUsersPeer := NewRegistry(Config{Log: new(why.Log), Strict: strict}), self(false)
		otherUsersPeer.Credentials.Uid++
		c, goProgram, otherUser := start(t, r, self(true), node1), start(t, r, self(false), node1), start(t, r, otherUsersPeer, node1)
		ours, theirs := must(goProgram.Memory.Register(addr, uint64(length), false)), must(otherUser.Memory.Register(addr, uint64(length), false))
		c.LoseFromFile(memory.Truncation(st.Dev, st.Ino, 0, "ftruncate"))
		read := func(region *memory.Region) error {
			var batch memory.Batch
			batch.Add([]memory.Span{region.Span(0, 8)}, make([]byte, 8), 0)
			_, err := batch.Read()
			return err
		}
		if err := read(ours); err == nil || !strings.Contains(err.Error(), "taken away by ftruncate") {
			t.Errorf("reading the Go program's region gave %v", err)
		}
		if err := read(theirs); err != nil {
			t.Errorf("reading another user's region gave %v", err)
		}
		if violations := r.Log.Violations(); strict != (len(violations) == 1) {
			t.Errorf("with strict %v, the violations are %v", strict, violations)
		}
	}
}

func TestTellOthersSkipsTheSubject(t *testing.T) {
	r := NewRegistry(Config{Log: new(why.Log)})
	var told []int
	for pid := range int32(2) {
		p := start(t, r, Peer{Credentials: unix.Ucred{Pid: pid}, Mem: -1, Maps: -1}, node1)
		p.Notify = func(why.Entry) { told = append(told, p.PID) }
	}
	start(t, r, self(false), node1) // it takes no explanations
	r.TellOthers(why.Entry{Program: "app", PID: 1})
	r.TellOthers(why.Entry{})
	if !slices.Equal(told, []int{0, 0, 1}) {
		t.Errorf("told %v", told)
	}
}
