package command_test

import (
	"encoding/json"
	"io"
	"net"
	"regexp"
	"testing"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/e2e/harness"
)

func TestShimOfAnotherVersionIsRefused(t *testing.T) {
	f := harness.Start(t)
	compiler := f.Shell.WriteFile("cc", `sed -i 's/^#define SOFTIB_VERSION .*/#define SOFTIB_VERSION 9999/' c/protocol.h && exec cc "$@" -O0 -g0`)
	other := f.Shell.WithEnv("XDG_CACHE_HOME="+f.Shell.Dir(), "CC=sh "+compiler)
	r := other.Try(harness.Softib(t), "run", "--fabric", f.Name, "--", "ibv_devinfo")
	r.Want(`the fabric speaks protocol \d+ and this program's shim 9999: restart the fabric`).Reject("PORT_ACTIVE")
	if r.Status == 0 {
		t.Error("the program succeeded")
	}
	f.Node("node1").Run("ibv_devinfo").Want("PORT_ACTIVE")
	recorded := regexp.MustCompile(`ibv_devinfo.*the program's shim speaks protocol 9999 and the fabric \d+`)
	harness.Eventually(t, "softib why has the refusal", func() bool { return recorded.MatchString(f.Softib("why").Stdout) })
}

func TestDaemonRefusesCommandsAndGoProgramsOfAnotherVersion(t *testing.T) {
	f := harness.Start(t)
	place := control.Place(f.Softib("env").Find(`SOFTIB_FABRIC='(.*)'`)[1])
	for socket, opening := range map[string]string{
		place.ControlSocket(): `{"op":"hello","version":99}` + "\n",
		place.GoSocket():      string([]byte{99}),
	} {
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(conn, opening) // the answer tells
		conn.CloseWrite()
		answer, _ := io.ReadAll(conn)
		conn.Close()
		if !regexp.MustCompile(`another version of softib|use one release of softib`).Match(answer) {
			t.Errorf("%q was answered with %q", opening, answer)
		}
	}
	f.Softib("why").Want(`the command speaks protocol 99 and the fabric \d+`, `speaks version \d+ and the Go program version 99`)
}

func TestDaemonOfAnotherVersionIsRefusedButCanBeEnded(t *testing.T) {
	sh := harness.Machine(t)
	listener, err := net.Listen("unix", control.Place(sh.Dir()).ControlSocket())
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serveAsAnotherVersion(conn)
		}
	}()
	sh = sh.WithEnv(control.FabricVariable + "=" + sh.Dir())
	const refusal = "started by another version of softib: end it with softib down"
	sh.Try(harness.Softib(t), "status").WantStatus(1).Want(refusal)
	sh.Try(harness.Softib(t), "run", "--", "echo", "ran").WantStatus(125).Want(refusal).Reject("^ran")
	sh.Run(harness.Softib(t), "down").Reject("softib:")
}

func serveAsAnotherVersion(conn net.Conn) {
	defer conn.Close()
	var request control.Request
	if json.NewDecoder(conn).Decode(&request) != nil {
		return
	}
	reply := map[string]any{"result": control.Hello{Version: control.Version + 1}}
	if request.Op == control.OpStop {
		reply = map[string]any{"ended": "was ended"}
	}
	_ = json.NewEncoder(conn).Encode(reply) // the command's output tells
}
