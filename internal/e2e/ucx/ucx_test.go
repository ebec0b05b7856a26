package ucx

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/e2e/harness"
)

const (
	complaint = `UCX +(WARN|ERROR)|Assertion`
	correct   = "^all data is correct"
	// checkedBytes is less than ucxcheck moves: its largest size goes each way by tag, and by a put and a get.
	checkedBytes = 4 << 20
)

// A build is one packaging of UCX. Debian's has its assertions on, and conda-forge's ignores its CQs' overruns.
type build struct {
	name, version string
	prefix        func(harness.T) string
}

var builds = []build{
	{"debian", "1.13", func(harness.T) string { return "/usr" }},
	{"conda-forge", "1.22", harness.OpenMPI5},
}

func (b build) program(t *testing.T, name string) string {
	return filepath.Join(b.prefix(t), "bin", name)
}

func (b build) ucxcheck(t *testing.T) string { return b.compile(t, "testdata/ucxcheck.c") }

func (b build) compile(t *testing.T, source string) string {
	args := []string{source, "-fPIE", "-pie", "-lucp", "-lucs"}
	if prefix := b.prefix(t); prefix != "/usr" {
		args = append(args, "-isystem", prefix+"/include", "-L", prefix+"/lib", "-Wl,-rpath,"+prefix+"/lib")
	}
	return harness.CompileC(t, args...)
}

// A setup is one way to run UCX.
type setup struct {
	build
	transport string
	devx      string // UCX_IB_MLX5_DEVX, where y makes it an error to do without
}

func eachSetup(t *testing.T, test func(*testing.T, setup)) {
	for _, b := range builds {
		for _, transport := range []string{"rc_mlx5", "dc_mlx5", "ud_mlx5"} {
			for _, devx := range []string{"y", "n"} {
				t.Run(fmt.Sprintf("%s/%s/DEVX=%s", b.name, transport, devx), func(t *testing.T) {
					t.Parallel()
					test(t, setup{b, transport, devx})
				})
			}
		}
	}
}

// eachDevxSetup leaves out the setups in which UCX makes no queue pair by DEVX.
func eachDevxSetup(t *testing.T, test func(*testing.T, setup)) {
	for _, b := range builds {
		for _, transport := range []string{"rc_mlx5", "dc_mlx5"} {
			t.Run(b.name+"/"+transport, func(t *testing.T) {
				t.Parallel()
				test(t, setup{b, transport, "y"})
			})
		}
	}
}

// up starts a fabric whose programs have this setup, and more variables.
func (s setup) up(t *testing.T, flags string, env ...string) *harness.Fabric {
	transports := s.transport
	if transports == "rc_mlx5" {
		transports += ",ud_mlx5:aux" // to connect
	}
	shell := harness.Machine(t).WithEnv("UCX_TLS="+transports, "UCX_IB_MLX5_DEVX="+s.devx, "UCX_WARN_UNUSED_ENV_VARS=n")
	return shell.WithEnv(env...).Up(strings.Fields("--adapter mlx5 " + flags)...)
}

// check runs ucxcheck, which must use only the setup's transport.
func (s setup) check(t *testing.T, f *harness.Fabric, flags ...string) {
	f.WantBytes(checkedBytes, func() {
		server, client := f.Pair("node1", "node2").Run(append([]string{s.ucxcheck(t)}, flags...)...)
		for _, end := range []harness.Result{server, client} {
			end.Want(correct, "^UCX "+s.version, `lane\[0\]: +\d+:`+s.transport+"/mlx5_0:1").Reject(complaint)
		}
	})
}

func counter(t *testing.T, f *harness.Fabric, name string) int {
	text := f.Node("node1").Run("cat", "/sys/class/infiniband/mlx5_0/ports/1/hw_counters/"+name).Stdout
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil {
		t.Fatal(err)
	}
	return n
}

// wantRequests checks by the server's counters that the adapter did the work. UCX would otherwise do it with messages.
func (s setup) wantRequests(t *testing.T, f *harness.Fabric) {
	const sizes, atomics = 12, 11 // of ucxcheck's puts and gets; of each width
	least := map[string]int{"rx_write_requests": 0, "rx_read_requests": 0, "rx_atomic_requests": 0, "rx_dct_connect": 0}
	if s.transport != "ud_mlx5" {
		least["rx_write_requests"], least["rx_read_requests"] = sizes, sizes
	}
	if s.transport != "ud_mlx5" && s.devx == "y" { // without DEVX, UCX does not learn of masked atomics
		least["rx_atomic_requests"] = 2 * atomics
	}
	if s.transport == "dc_mlx5" {
		least["rx_dct_connect"] = 1
	}
	for name, want := range least {
		got := counter(t, f, name)
		if got < want || want == 0 && got > 0 {
			t.Errorf("%s is %d, want %d or, unless that is 0, more", name, got, want)
		}
	}
}

func TestOnInfiniBandByPolling(t *testing.T) {
	eachSetup(t, func(t *testing.T, s setup) {
		f := s.up(t, "")
		s.check(t, f)
		s.wantRequests(t, f)
	})
}

func TestOnRoCEByEvents(t *testing.T) {
	eachSetup(t, func(t *testing.T, s setup) {
		f := s.up(t, "--link-layer roce")
		s.check(t, f, "-e")
		s.wantRequests(t, f)
	})
}

// UCX connects a queue pair by DEVX even if verbs have made it.
func TestDevxObjectsMixWithThoseOfVerbs(t *testing.T) {
	objects := map[string]string{"debian": "rcqp,dci,dct", "conda-forge": ""}
	eachDevxSetup(t, func(t *testing.T, s setup) {
		f := s.up(t, "", "UCX_IB_MLX5_DEVX_OBJECTS="+objects[s.name])
		s.check(t, f, "-e")
		s.wantRequests(t, f)
	})
}

func TestAPeersDeathIsReported(t *testing.T) {
	eachSetup(t, func(t *testing.T, s setup) {
		env := []string{"UCX_RC_MLX5_TIMEOUT=10ms", "UCX_DC_MLX5_TIMEOUT=10ms"}
		if s.transport == "ud_mlx5" { // a live peer acknowledges in software, so this must outlast any wait for a core
			env = []string{"UCX_UD_MLX5_TIMEOUT=5s"}
		}
		f := s.up(t, "", env...)
		server, client := f.Pair("node1", "node2").Start(s.ucxcheck(t), "-k")
		client.Succeed().Want("^the peer failed: Endpoint timeout").Reject("Assertion")
		if status := server.Wait().Status; status != 128+9 {
			t.Errorf("the server ended with status %d, and not by SIGKILL", status)
		}
		if s.transport != "ud_mlx5" {
			f.Softib("why").Want(`IBV_WC_RETRY_EXC_ERR.*node1 qp \w+ is gone`)
		}
		harness.Eventually(t, "the dead program's objects are freed", func() bool {
			return f.NodeStatus("node1").Adapters[0].Objects == control.Objects{}
		})
	})
}

func TestStrictModeFindsNothingOverABadLink(t *testing.T) {
	eachDevxSetup(t, func(t *testing.T, s setup) {
		f := s.up(t, "--strict --seed 1", "UCX_RC_MLX5_TIMEOUT=10ms", "UCX_DC_MLX5_TIMEOUT=10ms")
		for _, rule := range []string{"drop,rate=0.005,count=20", "duplicate,rate=0.01", "reorder,rate=0.01,count=50"} {
			f.Softib("fault", "add", rule+",class=data")
		}
		s.check(t, f, "-e")
		f.Softib("why").Reject(`^\S+ strict `)
		f.Softib("fault", "list").Want(`^1 +\d+ +[1-9]\d* +drop`)
	})
}

func TestFaultRulesReachFirmwareCommands(t *testing.T) {
	f := setup{builds[1], "rc_mlx5", "y"}.up(t, "")
	f.Softib("fault", "add", "fail,verb=create_cq,errno=ENOMEM,after=1")
	result := f.Node("node1").Try(builds[1].program(t, "ucx_info"), "-w", "-u", "t")
	syndrome := result.Find(`mlx5dv_devx_obj_create\(CQ\) failed on mlx5_0, syndrome (0x\w+): Remote I/O error`)[1]
	f.Softib("why").Want(`CREATE_CQ failed with status 0x8 \(LIM_ERR\) and syndrome ` + syndrome + `: .*rule`)
}

func TestRdmaListsDevxObjects(t *testing.T) {
	s := setup{builds[1], "rc_mlx5", "y"}
	f := s.up(t, "")
	f.Softib("fault", "add", "hold,opcode=write") // so the client's first put never ends
	_, client := f.Pair("node1", "node2").Start(s.ucxcheck(t), "-e")
	client.Await("rdma listed its queue pair", func() bool {
		return f.Node("node2").Run("rdma", "res", "show", "qp").Has(`type RC state RTS .*comm ucxcheck`)
	})
	f.Node("node2").Run("rdma", "res", "show", "cq").Want(`comm ucxcheck`)
}

func TestToolsRunWithoutWarnings(t *testing.T) {
	for _, b := range builds {
		for _, layer := range harness.LinkLayers {
			t.Run(b.name+"/"+layer, func(t *testing.T) {
				t.Parallel()
				f := harness.Start(t, "--adapter", "mlx5", "--link-layer", layer)
				node := f.Node("node1")
				for _, devx := range []string{"y", "n"} {
					node.WithEnv("UCX_IB_MLX5_DEVX="+devx).Run(b.program(t, "ucx_info"), "-d").
						Want("Transport: rc_mlx5", "Transport: dc_mlx5", "Transport: ud_mlx5").Reject(complaint, "failed to", "^softib: ")
				}
				f.Softib("why").Reject(`^\S+ refusal `) // UCX probes for dma-buf and Data Direct
			})
		}
	}
}

func TestProgressPassesTheShimOnlyWhereThatAnnouncesDoorbells(t *testing.T) {
	mlx5, soft := harness.Start(t, "--adapter", "mlx5").Node("node1"), harness.Start(t).Node("node1")
	for _, b := range builds {
		program := b.compile(t, "testdata/progress.c")
		mlx5.Run(program).Want(`/libsoftib`)
		mlx5.WithEnv("SOFTIB_SCHED=off").Run(program).Want(`/libucp`)
		soft.Run(program).Want(`/libucp`)
	}
}

func TestPerftest(t *testing.T) {
	eachDevxSetup(t, func(t *testing.T, s setup) {
		f := s.up(t, "")
		for _, test := range []string{"tag_bw -s 65536", "ucp_put_bw -s 65536", "fadd -s 4 -x " + s.transport + " -d mlx5_0:1"} {
			server, client := f.Pair("node1", "node2").Run(harness.Argv("%s -n 50 -w 5 -t %s", s.program(t, "ucx_perftest"), test)...)
			client.Want(`Final: +50 `).Reject(complaint, "^softib: ")
			server.Reject(complaint, "^softib: ")
		}
		if writes, atomics := counter(t, f, "rx_write_requests"), counter(t, f, "rx_atomic_requests"); writes < 50 || atomics < 50 {
			t.Errorf("the server's adapter had %d WRITEs and %d atomics, want 50 of each", writes, atomics)
		}
	})
}
