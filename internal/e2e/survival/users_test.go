// Package survival checks that a fabric keeps other users out, holds to its limits,
// and says what is wrong when the machine runs short of something.
package survival

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/e2e/harness"
)

// Users with no account.
const admitted, stranger = 64101, 64102

func needRoot(t *testing.T) {
	t.Helper()
	if os.Getuid() != 0 {
		harness.Missing(t, "it takes root to be several users")
	}
}

// as makes a shell's commands drop to a user before they start.
func as(uid int, s harness.Shell) harness.Shell {
	return s.WithWrapper(harness.Argv("setpriv --reuid %d --regid %[1]d --clear-groups", uid)...)
}

func placeOf(f *harness.Fabric) control.Place {
	return control.Place(f.Softib("env").Find(`SOFTIB_FABRIC='(.*)'`)[1])
}

// stock checks its data, and sleeps on events.
var stock = []string{"ibv_rc_pingpong", "-c", "-e"}

// pingpong also checks that the fabric carried the data.
func pingpong(t *testing.T, f *harness.Fabric, server, client harness.Shell, program ...string) {
	t.Helper()
	port := harness.FreePort(t)
	flags := harness.Argv("-p %d -n 10 -s 10000", port)
	f.WantBytes(2*10*10000, func() {
		listening := server.Start(slices.Concat(stock, flags)...)
		listening.AwaitListening(port)
		client.Run(slices.Concat(program, flags, []string{f.Addr("node1")})...).Want("200000 bytes in").Reject("invalid data", "softib:")
		listening.Succeed().Reject("invalid data", "softib:")
	})
}

func TestAnAdmittedUserWorksButCannotChangeTheFabric(t *testing.T) {
	needRoot(t)
	f := harness.Machine(t).WithWrapper("sh", "-c", `umask 077; exec "$@"`, "-").Up("--allow-user", "nobody")
	name, theirs := "root/"+f.Name, harness.Unprivileged(t)
	node2 := theirs.WithWrapper(harness.Softib(t), "run", "--fabric", name, "--node", "node2", "--")

	node2.Run("cat", "/sys/class/infiniband/softib0/node_desc", "/sys/class/infiniband/softib0/ports/1/state").Want("^node2", "ACTIVE")
	node2.Run("ibnetdiscover").Want("node8")
	pingpong(t, f, f.Node("node1"), node2, stock...)
	pingpong(t, f, f.Node("node1"), node2, harness.BuildGo(t, "./examples/pingpong"))
	server := f.Serve("node1", 7174, "rping", "-s", "-V", "-C", "3")
	node2.Run("rping", "-c", "-V", "-v", "-C", "3", "-a", f.Addr("node1")).Want("rdma-ping-2")
	server.Kill()
	theirs.Run("softib", "status", "--fabric", name).Want("node8")

	for _, command := range []string{"down", "up", "node crash node1", "link down node1:1", "fault add drop", "capture overheard"} {
		theirs.Try(harness.Argv("softib %s --fabric %s", command, name)...).Want("only the owner of fabric")
	}
	f.Node("node1").Run("ibv_devinfo").Want("PORT_ACTIVE")
	f.Try("up", "--allow-user", fmt.Sprint(stranger)).Want("already running without --allow-user 64102")
	f.Softib("down")
	theirs.Try("softib", "run", "--fabric", name, "--", "true").Want("is not running$")
}

func TestAnAdmittedUsersMemoryIsReachedOnlyByTheFileThatItPassed(t *testing.T) {
	needRoot(t)
	for owner, shell := range map[string]harness.Shell{"root": harness.Machine(t), "nobody": harness.Unprivileged(t)} {
		f := shell.Up("--allow-user", fmt.Sprint(admitted))
		var environment []string
		for line := range strings.Lines(f.Softib("env", "--node", "node1").Stdout) {
			environment = append(environment, strings.NewReplacer("export ", "", "'", "", "\n", "").Replace(line))
		}
		theirs := as(admitted, harness.Machine(t).WithEnv(environment...))
		pingpong(t, f, theirs, theirs, stock...)
		pingpong(t, f, theirs, theirs, harness.BuildGo(t, "./examples/pingpong"))
		var status control.Status
		f.Status(&status)
		if status.Memory.ProcMem < 4*10*10000 || status.Memory.ProcessVM+status.Memory.Shared > 0 {
			t.Errorf("the daemon of %s reached an admitted user's memory so: %+v", owner, status.Memory)
		}
	}
}

func TestAServerMayDaemonizeAndChangeUser(t *testing.T) {
	needRoot(t)
	server := compileProgram(t)
	// This provider posts with no system call. The default one writes, which Linux refuses after a change of user.
	open, closed := harness.Start(t, "--adapter", "mlx4", "--allow-user", fmt.Sprint(admitted)), harness.Start(t, "--adapter", "mlx4")
	harness.Start(t).Node("node1").Run(server, "open_then_drop", fmt.Sprint(admitted)).Want("ibv_post_send.*Permission denied")
	open.Node("node1").Run(server, "drop_then_open", fmt.Sprint(admitted)).Want("^passed$")
	open.Node("node1").Run(server, "open_then_drop", fmt.Sprint(admitted)).Want("^passed$")
	as(admitted, open.Node("node1")).Run(server, "write_to_self").Want("^passed$")
	as(admitted, harness.Machine(t).WithWrapper("softib", "run", "--allow-user", fmt.Sprint(admitted), "--")).Run(server, "write_to_self").Want("^passed$")
	closed.Node("node1").Run(server, "open_then_drop", fmt.Sprint(admitted)).Want("^passed$")
	closed.Node("node1").Try(server, "drop_then_open", fmt.Sprint(admitted)).Want("only with --allow-user").Reject("passed")
}

func TestAStrangerReachesNothing(t *testing.T) {
	needRoot(t)
	f := harness.Start(t, "--allow-user", fmt.Sprint(admitted))
	place, goProgram := placeOf(f), harness.BuildGo(t, "./examples/pingpong")
	theirs := as(stranger, f.Node("node1"))
	wantRefusals := func() {
		theirs.Try("ibv_devinfo").Want("softib: .*--allow-user").Reject("hca_id")
		theirs.Try(goProgram, "-p", fmt.Sprint(harness.FreePort(t))).Want("--allow-user 64102")
		theirs.Try("softib", "status").Want("--allow-user 64102").Reject("node1")
	}
	wantRefusals()
	// So it is on a file system with no access lists, where the daemon alone decides.
	f.Shell.Run("chmod", "711", string(place))
	wantRefusals()
	f.Softib("why").Want("not to user 64102")

	address := f.Shell.Start("softib", "ui", "--fabric", f.Name).AwaitOutput(`^(http://127\S*)\?`)[1]
	response, err := http.Get(address)
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	if response.StatusCode != http.StatusUnauthorized {
		t.Errorf("the page gave status %d to one who lacks the token", response.StatusCode)
	}
}

func TestAProgramGivesItsMemoryToNoStrangersDaemon(t *testing.T) {
	needRoot(t)
	f := harness.Unprivileged(t).Up("--allow-user", "root")
	disguised := f.Shell.Dir() + "/fabric"
	f.Shell.Run("ln", "-s", string(placeOf(f)), disguised)
	ours := harness.Machine(t).WithWrapper("softib", "run", "--fabric", "nobody/"+f.Name, "--")
	ours.Run("ibv_devinfo").Want("PORT_ACTIVE")
	ours.Try("env", "SOFTIB_SOCKET="+disguised+"/calls", "ibv_devinfo").Want("belongs to another user").Reject("hca_id")
	ours.Try("env", "SOFTIB_FABRIC="+disguised, harness.BuildGo(t, "./examples/pingpong")).Want("belongs to another user")
}

func TestUnknownUsersAreRefused(t *testing.T) {
	m := harness.Machine(t)
	m.Try("softib", "run", "--allow-user", "no-such-user", "--", "true").Want(`there is no user "no-such-user"`)
	m.Try("softib", "status", "--fabric", "no-such-user/lab").Want(`there is no user "no-such-user"`)
	m.Try("softib", "status", "--fabric", "0/../lab").Want("cannot name a fabric")
}
