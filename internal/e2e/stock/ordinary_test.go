package stock

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/softib/softib/internal/e2e/harness"
)

// Each script prints what a shim could disturb, and ends with status 7.
var ordinaryScripts = map[string]string{
	"bash": `
		ls /proc/self/fd; ls /proc/$$/task | wc -l; umask; ulimit -a | grep -v 'file locks' # softib's mark
		grep -E '^Sig(Blk|Ign)' /proc/self/status
		exec 3>file 9>&3 200>&3; echo a >&9; echo b >&200; exec 3>&-; cat file
		cat absent; cd absent; ls /sys/class/absent /dev/absent
		yes | head -n 1; echo "${PIPESTATUS[@]}"
		trap 'echo trapped' USR1; kill -USR1 $$
		diff <(echo x) <(echo y); read line <<<here; echo $line
		ln -s file link; readlink link; stat -c '%F %a' file link /dev/null; realpath --relative-to=. link
		(cd /sys/class/net/lo && pwd -P && cat mtu)
		exit 7`,
	"python3": `exec /usr/bin/python3 - <<-'END'
		import fcntl, mmap, multiprocessing, os, socket, subprocess, sys, threading
		print(sorted(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task")))
		fd = os.open("file", os.O_RDWR | os.O_CREAT, 0o640)
		os.write(fd, b"x" * 4096)
		print(fd, os.dup(fd), fcntl.fcntl(fd, fcntl.F_DUPFD, 500), oct(os.fstat(fd).st_mode), mmap.mmap(fd, 0)[:3])
		os.closerange(3, 1024)
		for call in (lambda: os.read(99, 1), lambda: open("/sys/absent"), lambda: os.stat(""), lambda: os.listdir("file")):
		    try: call()
		    except OSError as e: print(e)
		server = socket.create_server(("127.0.0.1", 0))
		client = socket.create_connection(server.getsockname())
		threading.Thread(target=client.sendall, args=(b"hello",)).start()
		print(server.accept()[0].recv(5), client.getsockname()[0], socket.if_nametoindex("lo"))
		print(multiprocessing.get_context("fork").Pool(2).map(abs, [-1, -2]), subprocess.run("echo child", shell=True, capture_output=True))
		sys.exit(7)
		END`,
	"git": `set -e
		export GIT_{AUTHOR,COMMITTER}_{NAME=test,EMAIL=test@example.org,DATE=2020-01-01T00:00:00Z}
		git init -q -b main one; cd one; seq 100000 >numbers; git add .; git commit -qm first
		sed -i 500d numbers; git commit -qam second; git gc -q; git fsck
		git clone -q "file://$PWD" ../two; git -C ../two log --stat
		exit 7`,
	"make": `set -e
		echo 'int seven(void); int main(void) { return seven(); }' >main.c; echo 'int seven(void) { return 7; }' >seven.c
		echo 'main: main.o seven.o' >Makefile
		make -s -j4; make; sha256sum main
		./main`,
}

func TestOrdinaryProgramsAreUnchanged(t *testing.T) {
	for name, script := range ordinaryScripts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			harness.Require(t, name)
			f := harness.Start(t)
			want := harness.Machine(t).Try("bash", "-c", script)
			got := f.Node("node1").Try("bash", "-c", script)
			if want.Status != 7 || got.Status != 7 {
				t.Errorf("status %d alone and %d on softib, want 7", want.Status, got.Status)
			}
			if diff := cmp.Diff([]string{want.Stdout, want.Stderr}, []string{got.Stdout, got.Stderr}); diff != "" {
				t.Errorf("output (-alone +on softib):\n%s", diff)
			}
		})
	}
}

func TestOrdinaryProgramNeverConnects(t *testing.T) {
	f := harness.Start(t)
	p := f.Node("node1").Start("bash", "-c", "ls /dev /sys/class >/dev/null; echo ready; read; true")
	p.AwaitOutput("^ready$")
	var status struct{ Programs []any }
	f.Status(&status)
	if len(status.Programs) != 0 {
		t.Errorf("the fabric has the programs %v", status.Programs)
	}
	p.Succeed()
}
