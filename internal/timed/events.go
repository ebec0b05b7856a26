package timed

// A handler is what an event happens to.
type handler interface{ fire() }

type event struct {
	at picoseconds
	handler
}

// eventQueue is a heap, earliest first. It does not use container/heap, whose calls would take most of a hop's time.
type eventQueue []event

func (q *eventQueue) push(e event) {
	*q = append(*q, e)
	q.siftUp(len(*q)-1, e)
}

func (q eventQueue) siftUp(hole int, e event) {
	for hole > 0 && e.at < q[(hole-1)/2].at {
		q[hole] = q[(hole-1)/2]
		hole = (hole - 1) / 2
	}
	q[hole] = e
}

func (q *eventQueue) pop() event {
	heap, size := *q, len(*q)-1
	first, last := heap[0], heap[size]
	heap[size] = event{}
	*q = heap[:size]
	if size == 0 {
		return first
	}
	hole := 0
	for child := 1; child < size; child = 2*hole + 1 {
		if child+1 < size && heap[child+1].at < heap[child].at {
			child++
		}
		heap[hole] = heap[child]
		hole = child
	}
	q.siftUp(hole, last)
	return first
}
