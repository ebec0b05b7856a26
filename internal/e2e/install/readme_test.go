package install

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// asTyped makes a script wait where a person would: after a background job, until its condition holds.
func asTyped(code, await string) string {
	return regexp.MustCompile(`(?m) & +#.*$`).ReplaceAllLiteralString(code, " &\n"+await)
}

func TestREADMEsFirstCommands(t *testing.T) {
	harness.Require(t, "ib_write_bw")
	code := harness.CodeUnder(t, "README.md", "softib")
	// perftest's default port is free in a network of its own.
	builder(t).WithWrapper(harness.Unshare(t, "--map-root-user", "--net")...).
		Run("bash", "-ec", `ip link set lo up; cd "$0"`+"\n"+code+"wait $!; softib down", harness.Root(t)).
		Want(`(?s)\n 65536 +5000 .*PORT_ACTIVE.*(\n 65536 +5000 .*){2}`) // the demo's row, then the server's and the client's
}

func TestREADMEsFurtherCommands(t *testing.T) {
	harness.Slow(t)
	harness.Require(t, "ibv_rc_pingpong", "ibnetdiscover", "tshark", "ss")
	machine := harness.NewNamespace(t)
	machine.Sibling().Cable("port", machine, 1500)
	machine.Configure(1)
	sh := machine.User
	// The pingpong ends with no handshake, so under the drop rule one end fails if the last ACK is lost. The app then starts again.
	app := sh.WriteFile("app", `#!/bin/sh -e
		gid=$(grep -q Ethernet /sys/class/infiniband/*/ports/1/link_layer && echo --gid-idx=1 || true)
		while :; do
			ibv_rc_pingpong -e -c -n 10 -s 16384 $gid >&2 2>server.err &
			`+awaitServer+`
			client=0 server=0
			ibv_rc_pingpong -e -c -n 10 -s 16384 $gid 127.0.0.1 >client.out 2>client.err || client=$?
			wait $! || server=$?
			cat server.err client.err >&2
			[ $((client + server)) = 0 ] && exec cat client.out
			grep -q 'status 12 .* is gone' server.err client.err
		done`)
	if err := os.Chmod(app, 0o755); err != nil {
		t.Fatal(err)
	}
	code := asTyped(harness.CodeUnder(t, "README.md", "More to try"), `until ss -Hltnp | grep -q "pid=$!,"; do kill -0 $!; sleep 0.05; done`)
	code = strings.ReplaceAll(code, "--fault ", "--seed 1 --fault ")
	// These need another kind of app or of user. Packages explore, middleware and namespaces run them.
	code = regexp.MustCompile(`(?m)^softib (explore|run -- mpirun|run --namespaces) .*\n`).ReplaceAllString(code, "")
	harness.Softib(t) // which puts it on PATH
	r := sh.Run("bash", "-ec", `trap 'softib down --fabric lab; kill $! || true' EXIT`+"\n"+code+"tshark -r out.pcapng")
	r.Want(`^Switch\s+4 `, `http://127\.0\.0\.1:`, `RC Send Last`).Reject("invalid data")
	if got, want := strings.Count(r.Stdout, "327680 bytes in"), strings.Count(code, "./app"); got != want {
		t.Errorf("%d of %d transfers were made", got, want)
	}
}

func TestManualsLinksLeadSomewhere(t *testing.T) { wantLiveLinks(t, harness.Root(t)) }

// wantLiveLinks checks the manual in a checkout or in a package.
func wantLiveLinks(t *testing.T, root string) {
	t.Helper()
	readme := readFile(root, "README.md")
	for _, page := range slices.Concat(must(filepath.Glob(root+"/docs/*.md")), must(filepath.Glob(root+"/*.md"))) {
		name := must(filepath.Rel(root, page))
		if name != "README.md" && !strings.Contains(readme, "("+name+")") {
			t.Errorf("the README does not list %s", name)
		}
		for _, link := range regexp.MustCompile(`\]\(([^:#)]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(readFile(page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil || link[2] != "" && !hasAnchor(readFile(target), link[2]) {
				t.Errorf("%s has the dead link %s", name, link[0])
			}
		}
	}
}

// hasAnchor names headings as GitHub does.
func hasAnchor(page, anchor string) bool {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(strings.ToLower(page), -1) {
		if strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(heading[1], ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}
