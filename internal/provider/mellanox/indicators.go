package mellanox

import (
	"time"

	"github.com/softib/softib/internal/wire"
)

// indicatorReadTime is about what one more piece adds to a read of a program's memory.
const indicatorReadTime = 250 * time.Nanosecond

// indicators is the Sweeper of a context that has one UAR. It reads the post indicator of each send queue.
type indicators struct {
	context *Context
	group   *SendGroup // nil if the doorbells trap
	queues  WatchList[*SendQueue]
}

func (s *indicators) add(q *SendQueue) {
	if s.group != nil {
		s.queues.Add(q)
		s.group.Add(q.QP.Num, func() { s.read(q) })
	}
}

func (s *indicators) remove(q *SendQueue) {
	if s.group != nil && q.QP != nil {
		s.queues.Remove(q)
		s.group.Remove(q.QP.Num)
	}
}

func (s *indicators) read(q *SendQueue) {
	copier := &s.context.Copier
	word := copier.Scratch(4)
	if ok := copier.Read(q.Format.PostIndicator(), word); ok {
		s.wakeIfPosted(q, word)
	}
}

func (s *indicators) wakeIfPosted(q *SendQueue, word []byte) bool {
	posted := q.Format.NotePosts(word, s.group.Latest)
	if posted {
		q.QP.Doorbell()
	}
	return posted
}

func (s *indicators) SweepTime() time.Duration {
	return time.Duration(len(s.queues.Items)) * indicatorReadTime
}

func (s *indicators) Sweep(found func(wire.QPN)) {
	m := s.context
	m.locations = m.locations[:0]
	for _, q := range s.queues.Items {
		m.locations = append(m.locations, q.Format.PostIndicator())
	}
	m.Copier.ReadEach(m.locations, 4, func(i int, word []byte) {
		q := s.queues.Items[i]
		if s.wakeIfPosted(q, word) {
			found(q.QP.Num)
		}
	})
}
