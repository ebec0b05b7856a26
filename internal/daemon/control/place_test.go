package control

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/softib/softib/internal/why"
)

func TestFindTakesANameOrTheEnclosingFabric(t *testing.T) {
	runtimeDir, other := shortDir(t), ownUID()+1
	t.Setenv("XDG_RUNTIME_DIR", runtimeDir)
	own := func(name string) string { return filepath.Join(runtimeDir, "softib", name) }
	for _, c := range []struct{ enclosing, name, want string }{
		{"", "unit.test-1", own("unit.test-1")},
		{"unit-test", "", own("unit-test")},
		{"/somewhere/outer/", "", "/somewhere/outer"},
		{"/somewhere/outer", "outer", "/somewhere/outer"},
		{"/somewhere/outer", "unit-test", own("unit-test")},
		{"", fmt.Sprint(ownUID(), "/unit-test"), own("unit-test")},
		{"", fmt.Sprint(other, "/lab"), filepath.Join(sharedDir(other), "lab")},
	} {
		t.Setenv(FabricVariable, c.enclosing)
		if got, err := Find(c.name); err != nil || string(got) != c.want {
			t.Errorf("within %q, %q is at %q, %v; want %q", c.enclosing, c.name, got, err, c.want)
		}
	}
	t.Setenv(FabricVariable, "")
	if got := must(Find("")).Name(); got != DefaultName {
		t.Errorf("with no name, found %q", got)
	}
}

func TestFindRefusesBadNames(t *testing.T) {
	t.Setenv("XDG_RUNTIME_DIR", shortDir(t))
	for _, name := range []string{".", "..", "-x", "a b", "0/a/b", "0/", "0/..", "no-such-user/lab", "4294967295/lab", strings.Repeat("x", maxName+1)} {
		if place, err := Find(name); err == nil || !strings.Contains(err.Error(), "cannot name a fabric") {
			t.Errorf("%q gave %q, %v", name, place, err)
		}
	}
}

func TestRuntimeDirIsPrivate(t *testing.T) {
	t.Setenv("XDG_RUNTIME_DIR", filepath.Join(shortDir(t), "missing"))
	t.Setenv("TMPDIR", shortDir(t))
	dir := must(RuntimeDir())
	if mode := must(os.Stat(dir)).Mode().Perm(); filepath.Dir(dir) != os.TempDir() || mode != 0o700 {
		t.Errorf("the directory is %s, with mode %v", dir, mode)
	}
	check(os.Chmod(dir, 0o770))
	if _, err := RuntimeDir(); err == nil {
		t.Error("a directory that others can write to was accepted")
	}
	check(os.Remove(dir))
	check(os.Symlink(shortDir(t), dir))
	if _, err := RuntimeDir(); err == nil {
		t.Error("a symbolic link was accepted")
	}
}

func TestPrivatePlacesDiffer(t *testing.T) {
	t.Setenv("XDG_RUNTIME_DIR", shortDir(t))
	if a, b := must(NewPrivate()), must(NewPrivate()); a == b || !a.IsPrivate() || newPlace(t).IsPrivate() {
		t.Errorf("got %q and %q", a, b)
	}
}

func TestOnlyASharedDirectoryNamesAnotherOwner(t *testing.T) {
	other := ownUID() + 1
	theirs := Place(filepath.Join(sharedDir(other), "lab"))
	if theirs.Owner() != other || theirs.IsOwn() || !theirs.IsShared() {
		t.Errorf("%s belongs to user %d", theirs, theirs.Owner())
	}
	lookalike := Place(filepath.Join(shortDir(t), filepath.Base(sharedDir(other)), "lab"))
	if !lookalike.IsOwn() || lookalike.IsShared() {
		t.Errorf("%s belongs to user %d", lookalike, lookalike.Owner())
	}
}

func TestUsersAreASortedSet(t *testing.T) {
	users := Users("").With(1000).With(20).With(1000)
	if users != "20,1000" || !slices.Equal(users.IDs(), []uint32{20, 1000}) || !users.Has(20) || users.Has(0) || Users("").Has(0) {
		t.Errorf("the set is %q", users)
	}
}

func TestRemoveLeavesWhatIsNotTheFabrics(t *testing.T) {
	place := newPlace(t)
	check(os.MkdirAll(filepath.Join(place.Trees(), "0"), 0o700))
	notes := filepath.Join(string(place), "notes")
	for _, path := range []string{place.ControlSocket(), place.CallSocket(), place.GoSocket(), place.NoticeSocket(), place.stderr(), place.daemonLock(), notes} {
		check(os.WriteFile(path, nil, 0o600))
	}
	place.Remove()
	if left := must(filepath.Glob(string(place) + "/*")); !slices.Equal(left, []string{notes}) {
		t.Fatalf("left %q", left)
	}
	check(os.Remove(notes))
	place.Remove()
	if exists(string(place)) {
		t.Error("the empty directory is still there")
	}
}

func TestASavedLogLastsUntilTheNextStart(t *testing.T) {
	place := newPlace(t)
	check(place.SaveLog([]why.Entry{{Text: "the cause"}}))
	place.Remove()
	if entries, err := place.LoadLog(); err != nil || len(entries) != 1 || entries[0].Text != "the cause" {
		t.Errorf("loaded %v, %v", entries, err)
	}
	open(t, place, behaves)
	if entries, err := place.LoadLog(); err == nil {
		t.Errorf("a new fabric has the log %v", entries)
	}
}

func TestOneLockCoversAllOfAUsersPlaces(t *testing.T) {
	place := newPlace(t)
	unlock := must(place.Lock())
	locked := make(chan func(), 1)
	go func() { locked <- must((place + "2").Lock()) }()
	select {
	case <-locked:
		t.Fatal("two hold the lock")
	case <-time.After(50 * time.Millisecond):
	}
	unlock()
	(<-locked)()
}
