package memory

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// goroutinePool gives each part a goroutine.
type goroutinePool struct{}

func (goroutinePool) Reserve(maxParts int) int { return maxParts }

func (goroutinePool) Run(parts int, copyPart func(int)) {
	var group sync.WaitGroup
	for part := range parts {
		group.Go(func() { copyPart(part) })
	}
	group.Wait()
}

func TestLargeCopiesAreTheSameOnManyCores(t *testing.T) {
	const size = 1 << 20
	for name, flags := range map[string]int{"by address": unix.MAP_PRIVATE, "shared": unix.MAP_SHARED} {
		t.Run(name, func(t *testing.T) {
			SetCopyPool(goroutinePool{})
			defer SetCopyPool(nil)
			p := open(t, os.Getpid(), true)
			fd, _ := unix.MemfdCreate("large", 0)
			defer unix.Close(fd)
			_ = unix.Ftruncate(fd, size)
			m, addr := mapPages(t, fd, size/page, flags)
			r := register(t, p, addr, size)
			p.Usage = Usage{}
			source := rand.NewChaCha8([32]byte{})
			random, want, total := rand.New(source), make([]byte, size), 0
			var b Batch
			for range 20 {
				for tag := range 3 { // they overlap, so their order shows
					data := make([]byte, 1+random.IntN(size/2))
					source.Read(data)
					at := random.IntN(size - len(data))
					b.Add([]Span{r.Span(uint64(at), len(data))}, data, tag)
					b.OrderEnd()
					total += copy(want[at:], data)
				}
				_, writeErr := b.Write()
				got := make([]byte, size)
				b.Add([]Span{r.Span(0, size)}, got, 0)
				_, readErr := b.Read()
				total += size
				if writeErr != nil || readErr != nil || !bytes.Equal(m, want) || !bytes.Equal(got, want) {
					t.Fatalf("the bytes differ; errors %v and %v", writeErr, readErr)
				}
			}
			if counted := p.Usage.Shared + p.Usage.ProcessVM + p.Usage.ProcMem; counted != uint64(total) {
				t.Errorf("counted %d bytes, want %d", counted, total)
			}

			_ = unix.Ftruncate(fd, size-minPart)
			b.Add([]Span{r.Span(0, 8)}, want[:8], 1)
			b.Add([]Span{r.Span(0, size)}, want, 2)
			if tag, err := b.Write(); tag != 2 || !errors.Is(err, unix.EFAULT) {
				t.Errorf("a fault in the last part gave tag %d and %v", tag, err)
			}
		})
	}
}
