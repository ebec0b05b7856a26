package sysfs

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/wire"
)

func TestTreeIsFilledAsItIsVisited(t *testing.T) {
	value, dir := "old", filepath.Join(t.TempDir(), "node")
	tree := newTree(dir, entries{
		"class":   directory(entries{"name": link("/devices/near")}),
		"devices": directory(entries{"near": directory(entries{"value": live("%s", &value)}), "far": directory(entries{"x": constant("x")})}),
	})
	const path = "/class/name/../near/value"
	read := func() string {
		t.Helper()
		_, err := tree.Refresh(path)
		text, readErr := os.ReadFile(dir + path)
		if err != nil || readErr != nil {
			t.Fatal(err, readErr)
		}
		return string(text)
	}
	if got := read(); got != "old\n" {
		t.Errorf("got %q", got)
	}
	if _, err := os.Stat(dir + "/devices/far/x"); err == nil {
		t.Error("a directory that nobody visited was filled")
	}

	opened, err := os.Open(dir + path)
	if err != nil {
		t.Fatal(err)
	}
	defer opened.Close()
	value = "newer"
	var held [16]byte
	if got, n := read(), must(opened.Read(held[:])); got != "newer\n" || string(held[:n]) != "old\n" {
		t.Errorf("after a change a new reader got %q and an old one %q", got, held[:n])
	}

	value = noValue
	if _, err := tree.Refresh(path); !errors.Is(err, unix.ENODATA) {
		t.Errorf("an attribute with no value gave %v", err)
	}
}

func TestAFailedUpdateDoesNotStopTheOthers(t *testing.T) {
	value, dir := "old", t.TempDir()
	tree := newTree(dir, entries{"lost": directory(entries{"value": live("%s", &value)}), "kept": live("%s", &value)})
	if err := errors.Join(tree.RefreshAll(), os.RemoveAll(dir+"/lost")); err != nil {
		t.Fatal(err)
	}
	value = "new"
	if _, err := tree.Refresh("/lost/value"); !errors.Is(err, unix.ENOENT) {
		t.Errorf("an attribute whose directory has gone gave %v", err)
	}
	must(tree.Refresh("/kept"))
	if got := string(must(os.ReadFile(dir + "/kept"))); got != "new\n" {
		t.Errorf("the other attribute reads %q", got)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestOddPathsTouchNothingOutside(t *testing.T) {
	parent := t.TempDir()
	tree := newTree(filepath.Join(parent, "node"), entries{"value": constant("1")})
	for _, path := range []string{"", "../../outside", "/value/below", "/value/..", "/\x00", "//////"} {
		if _, err := tree.Refresh(path); err != nil {
			t.Errorf("%q gave %v", path, err)
		}
	}
	if found := must(os.ReadDir(parent)); len(found) != 1 {
		t.Errorf("beside the tree are %v", found)
	}
}

func TestRatesReadAsInLinux(t *testing.T) {
	for rate, want := range map[wire.Rate]string{
		{Width: wire.Width1x, Speed: wire.SDR}:   "2.5 Gb/sec (1X SDR)",
		{Width: wire.Width4x, Speed: wire.FDR10}: "40 Gb/sec (4X FDR10)",
		{Width: wire.Width4x, Speed: wire.FDR}:   "56 Gb/sec (4X FDR)",
		{Width: wire.Width12x, Speed: wire.XDR}:  "2400 Gb/sec (12X XDR)",
	} {
		if got := rateText(rate); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
