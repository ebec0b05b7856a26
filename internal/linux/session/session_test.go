package session

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/abi/abitest"
	"github.com/softib/softib/internal/e2e/harness"
	"github.com/softib/softib/internal/shim"
)

func TestDescriptorsBehaveAsTheKernelsDo(t *testing.T) {
	for _, name := range []string{
		"basics", "bad_pointers", "copies", "close_all", "forks", "threads", "signals", "readiness", "writes",
		"complain_to_full_pipe", "closed_under_reader", "mappings",
	} {
		t.Run(name, func(t *testing.T) {
			if output := startDaemon(t).run(t, "./program", name); output != "" {
				t.Errorf("the program printed %q", output)
			}
		})
	}
}

func TestChildOutlivesItsParent(t *testing.T) {
	if output := startDaemon(t).run(t, "./program", "daemonize"); output != "the child goes on\n" {
		t.Errorf("got %q", output)
	}
}

func TestConnectedProgramMayChangeUser(t *testing.T) {
	if os.Geteuid() != 0 {
		harness.Missing(t, "only root can change user")
	}
	d := startDaemon(t)
	d.Poller.Do(func() {
		d.Programs.AdmitUser = func(uid uint32) error {
			if uid != 0 {
				return os.ErrPermission
			}
			return nil
		}
	})
	d.run(t, "./program", "change_user")
}

func TestExitComesAfterWhatWasPosted(t *testing.T) {
	d := startDaemon(t)
	for range 20 {
		d.run(t, "./program", "post_and_leave")
	}
	d.Poller.Do(func() {
		if want := slices.Repeat([]string{"last"}, 20); !slices.Equal(d.fetched, want) {
			t.Errorf("the daemon read %q from the programs, want %q", d.fetched, want)
		}
	})
}

func TestExplanationsAreFewAndPrintable(t *testing.T) {
	lines := strings.Split(strings.TrimSpace(startDaemon(t).run(t, "./program", "complain")), "\n")
	if len(lines) > 10 || !strings.HasPrefix(lines[0], "softib: here (program, pid ") || !strings.HasSuffix(lines[0], `): complaint 0\x1b`) {
		t.Errorf("1000 complaints gave %q", lines)
	}
}

// startWaiting returns once cmd has said that it is ready.
func startWaiting(t *testing.T, cmd *exec.Cmd) *exec.Cmd {
	t.Helper()
	cmd.Stderr = t.Output()
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { kill(cmd) })
	if line, err := bufio.NewReader(stdout).ReadString('\n'); line != "ready\n" {
		t.Fatalf("%v said %q: %v", cmd, line, err)
	}
	return cmd
}

func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill() // it may have ended
	_ = cmd.Wait()
}

func TestPanicCostsOneProgramItsSession(t *testing.T) {
	d := startDaemon(t)
	bystander := startWaiting(t, command(t, d.path, "./program", "outlive"))
	if output := d.run(t, "./program", "panic"); !strings.Contains(output, "toy broke") {
		t.Errorf("the program was told %q", output)
	}
	d.await(t, "only the bystander to be left", func() bool {
		programs := d.Programs.List()
		return d.open == 1 && len(programs) == 1 && programs[0].PID == bystander.Process.Pid && programs[0].Name == "program"
	})
	// The clean-up checks that a killed program's files go too.
}

func TestProgramsLearnThatTheDaemonWasKilled(t *testing.T) {
	path := socketPath(t)
	serve := exec.Command(os.Args[0])
	serve.Env = append(os.Environ(), serveVariable+"="+path)
	startWaiting(t, serve)
	program := startWaiting(t, command(t, path, "./program", "outlive"))
	kill(serve)
	if err := program.Wait(); err != nil {
		t.Error(err)
	}
}

func TestRefusalsAreExplained(t *testing.T) {
	d := startDaemon(t)
	check := func(variable, want string) {
		t.Helper()
		cmd := command(t, d.path, "./program", "basics")
		cmd.Env = append(cmd.Env, variable)
		if output, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(output), "softib: "+want) {
			t.Errorf("with %s: %v, %q; want %q", variable, err, output, want)
		}
	}
	check(shim.NodeVariable+"=elsewhere", "there is no node elsewhere")
	check(shim.SocketVariable+"="+socketPath(t), "cannot reach the fabric")
	d.Poller.Do(func() { d.Programs.AdmitUser = func(uint32) error { return os.ErrPermission } })
	check("USER=stranger", "permission denied")
}

func TestShimRefusesAnotherVersion(t *testing.T) {
	path := socketPath(t)
	listener, err := unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil || unix.Bind(listener, &unix.SockaddrUnix{Name: path}) != nil || unix.Listen(listener, 1) != nil {
		t.Fatal("cannot listen at", path)
	}
	defer unix.Close(listener)
	go func() {
		if connectSocket, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC); err == nil {
			_ = send(connectSocket, abi.Bytes(&greeting{version: version + 1}), nil, nil) // the program's output tells
			unix.Close(connectSocket)
		}
	}()
	if output, _ := command(t, path, "./program", "basics").CombinedOutput(); !strings.Contains(string(output), "restart the fabric") {
		t.Errorf("got %q", output)
	}
}

func TestOtherProgramsNeverConnect(t *testing.T) {
	d := startDaemon(t)
	d.Poller.Do(func() { d.Programs.AdmitUser = func(uint32) error { t.Error("a shell connected"); return nil } })
	if output := d.run(t, "sh", "-c", "exec 7>&1; echo hello | cat >&7"); output != "hello\n" {
		t.Errorf("got %q", output)
	}
}

func TestMemoryCheckersSeeWhatTheDaemonWrote(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	d := startDaemon(t)
	d.run(t, "valgrind", "-q", "--error-exitcode=3", "./program", "basics")
	if err := compile("sanitized", "-fsanitize=address"); err != nil {
		t.Fatal(err)
	}
	d.run(t, "./sanitized", "basics")
}

func TestProtocolMatchesC(t *testing.T) {
	header, err := filepath.Abs("../../shim/c/protocol.h")
	if err != nil {
		t.Fatal(err)
	}
	abitest.Structs(t, []string{header}, map[string]any{
		"softib_greeting": greeting{}, "softib_request": request{}, "softib_reply": reply{}, "softib_named": named{},
		"softib_span": span{}, "softib_stale_tokens": staleTokens{}, "softib_description": description{},
		"softib_call_slot": callSlot{}, "softib_calls": callMemory{}, "softib_file_loss": fileLoss{},
	})
	abitest.Constants(t, []string{header}, map[string]uint64{
		"SOFTIB_VERSION": version, "SOFTIB_MAX_INLINE": maxInline, "SOFTIB_MAX_FDS": maxFDs,
		"SOFTIB_OP_ADOPT": uint64(opAdopt), "SOFTIB_ASK": uint64(outcomeAsk),
		"SOFTIB_OP_LOOK": uint64(opLook), "SOFTIB_FAULT_IN": uint64(outcomeFaultIn),
		"SOFTIB_CHANNELS": maxChannels, "SOFTIB_FRAME_BYTES": frameBytes, "SOFTIB_ANSWERED": slotAnswered,
		"SOFTIB_SENDING": slotSending,
	})
}
