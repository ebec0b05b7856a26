package shim

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
)

// useFakeCompiler returns a function that counts its runs. The session package's
// tests build and use the real library.
func useFakeCompiler(t *testing.T) (runs func() int) {
	dir := t.TempDir()
	script, log := filepath.Join(dir, "cc"), filepath.Join(dir, "log")
	if err := os.WriteFile(script, []byte(`test -f c/shim.h && echo >>"$RUNS" && echo library >shim.so`), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("CC", "sh "+script)
	t.Setenv("RUNS", log)
	t.Setenv("XDG_CACHE_HOME", filepath.Join(dir, "cache"))
	t.Setenv("TMPDIR", dir)
	return func() int {
		lines, _ := os.ReadFile(log) // absent before the first run
		return len(lines)
	}
}

func TestPathBuildsOnce(t *testing.T) {
	runs := useFakeCompiler(t)
	want := filepath.Join(os.Getenv("XDG_CACHE_HOME"), "softib", FileName(runtime.GOARCH))
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			if path, err := Path(); path != want || err != nil {
				t.Errorf("got %q, %v; want %q", path, err, want)
			}
		})
	}
	group.Wait()
	if left, _ := os.ReadDir(filepath.Dir(want)); runs() != 1 || len(left) != 1 {
		t.Errorf("the compiler ran %d times and left %v", runs(), left)
	}
}

func TestPathAvoidsUnfitCaches(t *testing.T) {
	useFakeCompiler(t)
	temp := os.Getenv("TMPDIR")
	open := filepath.Join(temp, "open", "softib")
	if err := os.MkdirAll(open, 0o777); err != nil || os.Chmod(open, 0o777) != nil {
		t.Fatal("cannot make", open)
	}
	for _, cache := range []string{filepath.Dir(open), filepath.Join(temp, "with space"), "/dev/null"} {
		t.Setenv("XDG_CACHE_HOME", cache)
		if path, err := Path(); err != nil || !strings.HasPrefix(path, filepath.Join(temp, "softib-cache-")) {
			t.Errorf("with the cache at %s: got %q, %v", cache, path, err)
		}
	}
}

func TestPathPrefersAnInstalledLibrary(t *testing.T) {
	runs := useFakeCompiler(t)
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	want := filepath.Join(filepath.Dir(program), FileName(runtime.GOARCH))
	if err := os.WriteFile(want, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	defer os.Remove(want)
	if path, err := Path(); path != want || err != nil || runs() != 0 {
		t.Errorf("got %q, %v, after %d builds; want %q", path, err, runs(), want)
	}
}

func TestBuildFailuresSayWhatToInstall(t *testing.T) {
	useFakeCompiler(t)
	t.Setenv("CC", "false")
	if _, err := Path(); err == nil || !strings.Contains(err.Error(), "libc6-dev") {
		t.Errorf("with a failing compiler: %v", err)
	}
	t.Setenv("CC", "")
	t.Setenv("PATH", t.TempDir())
	if _, err := Path(); err == nil || !strings.Contains(err.Error(), "install gcc") {
		t.Errorf("with no compiler: %v", err)
	}
}
