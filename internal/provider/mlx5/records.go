package mlx5

import (
	"slices"
	"time"

	"github.com/softib/softib/internal/provider/mellanox"
	"github.com/softib/softib/internal/wire"
)

// The provider packs doorbell records into pages. Reading a page of the program's memory costs little more than reading a word.
const (
	recordPageSize = 4096
	pagesPerRead   = 64
	pageReadTime   = time.Microsecond
)

// recordPages has the doorbell records of some send queues, by the page that they lie in. It is a mellanox.Sweeper.
type recordPages struct {
	copier *mellanox.Copier
	pages  mellanox.WatchList[mellanox.Location]
	queues map[mellanox.Location][]*sendQueue
}

func pageOf(record mellanox.Location) mellanox.Location {
	record.Addr &^= recordPageSize - 1
	return record
}

func (r *recordPages) add(q *sendQueue) {
	if r.queues == nil {
		r.queues = map[mellanox.Location][]*sendQueue{}
	}
	page := pageOf(q.record)
	r.pages.Add(page)
	r.queues[page] = append(r.queues[page], q)
}

func (r *recordPages) remove(q *sendQueue) {
	page := pageOf(q.record)
	r.queues[page] = slices.DeleteFunc(r.queues[page], func(other *sendQueue) bool { return other == q })
	if len(r.queues[page]) == 0 {
		delete(r.queues, page)
		r.pages.Remove(page)
	}
}

func (r *recordPages) SweepTime() time.Duration {
	return time.Duration(len(r.pages.Items)) * pageReadTime
}

func (r *recordPages) Sweep(found func(wire.QPN)) {
	for pages := range slices.Chunk(r.pages.Items, pagesPerRead) {
		r.copier.ReadEach(pages, recordPageSize, func(i int, page []byte) {
			for _, q := range r.queues[pages[i]] {
				if q.notePosted(be.Uint32(page[q.record.Addr%recordPageSize:])) {
					found(q.qp.Num)
				}
			}
		})
	}
}
