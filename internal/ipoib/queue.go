package ipoib

import (
	"fmt"
	"slices"
)

const (
	// maxQueueBytes bounds what waits for one neighbour. It is Linux's default for unres_qlen_bytes.
	maxQueueBytes = 212992
	// maxQueueFrames bounds what waits for the subnet administrator: IPOIB_MAX_PATH_REC_QUEUE and IPOIB_MAX_MCAST_QUEUE.
	maxQueueFrames = 3
	// maxQueuedBytes bounds all that waits in an interface.
	maxQueuedBytes = 2 << 20
	// frameOverhead is about what Linux adds for a packet, and bounds the number of small ones.
	frameOverhead = 768
)

// queue holds frames until their destination is resolved.
type queue struct {
	frames []outgoing
	bytes  int
}

// enqueue copies a frame. If the queue is full it drops the oldest, as __neigh_event_send does.
func (i *Interface) enqueue(q *queue, out outgoing) {
	size := len(out.frame) + frameOverhead
	for len(q.frames) > 0 && (q.bytes+size > maxQueueBytes || i.queuedBytes+size > maxQueuedBytes) {
		i.account(q, -len(q.frames[0].frame)-frameOverhead)
		q.frames = slices.Delete(q.frames, 0, 1)
		i.RecordDrop("too many were waiting for its destination to be resolved")
	}
	if i.queuedBytes+size > maxQueuedBytes {
		i.RecordDrop("too many are waiting for their destinations to be resolved")
		return
	}
	out.frame = slices.Clone(out.frame)
	q.frames = append(q.frames, out)
	i.account(q, size)
}

// enqueueForSA is enqueue for a frame that waits for a path or a join. If the queue is full the new
// frame is dropped, as in neigh_add_path and ipoib_mcast_send.
func (i *Interface) enqueueForSA(q *queue, out outgoing) {
	if len(q.frames) >= maxQueueFrames && !out.waitedForStart {
		i.RecordDrop(fmt.Sprintf("as in Linux, only %d packets are kept while the subnet administrator is asked for a new path or group", maxQueueFrames))
		return
	}
	i.enqueue(q, out)
}

// drain empties a queue, and returns what it held.
func (i *Interface) drain(q *queue) []outgoing {
	frames := q.frames
	q.frames = nil
	i.account(q, -q.bytes)
	return frames
}

func (i *Interface) account(q *queue, bytes int) {
	q.bytes += bytes
	i.queuedBytes += bytes
}
