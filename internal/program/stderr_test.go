package program

import (
	"bufio"
	"os"
	"testing"
	"time"

	"github.com/softib/softib/internal/e2e/harness"
	"github.com/softib/softib/internal/why"
)

// listen returns a Stderr, and the reader of what it writes.
func listen(t *testing.T) (*Stderr, *bufio.Reader) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	s := &Stderr{fd: int(w.Fd())}
	t.Cleanup(func() {
		s.fd = -1 // w closes it
		s.Close()
		w.Close()
		r.Close()
	})
	if err := r.SetReadDeadline(time.Now().Add(harness.Patience)); err != nil {
		t.Fatal(err)
	}
	return s, bufio.NewReader(r)
}

func wantLine(t *testing.T, s *Stderr, r *bufio.Reader, want string) {
	t.Helper()
	if got, err := r.ReadString('\n'); got != "softib: "+want+"\n" {
		t.Fatalf("got %q and %v, want %q", got, err, want)
	}
	harness.Eventually(t, "the line counts as written", func() bool { return !s.IsWriting() })
}

func TestFiveExplanationsComeAtOnceThenOneInTwoSeconds(t *testing.T) {
	s, r := listen(t)
	start := time.Now()
	for range 5 {
		s.Tell(why.Entry{Time: start, Text: "at once"})
		wantLine(t, s, r, "at once")
	}
	for _, due := range []time.Time{start.Add(2 * time.Second), start.Add(4 * time.Second)} {
		s.Tell(why.Entry{Time: due.Add(-time.Nanosecond), Text: "early"})
		s.Tell(why.Entry{Time: due, Text: "due"})
		wantLine(t, s, r, "due (and 1 more before this: see softib why)")
	}
}

func TestUnwrittenExplanationsAreBoundedInTheWholeFabric(t *testing.T) {
	harness.Eventually(t, "earlier tests' lines are written", func() bool { return unwritten.Load() == 0 })
	s, r := listen(t)
	unwritten.Add(1024)
	s.Tell(why.Entry{Time: time.Now(), Text: "one too many"})
	unwritten.Add(-1)
	s.Tell(why.Entry{Time: time.Now(), Text: "fits"})
	unwritten.Add(-1023)
	wantLine(t, s, r, "fits (and 1 more before this: see softib why)")
}
