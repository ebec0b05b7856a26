package queue

// Alloc returns zeroed pages, and where they lie in the file, for rings of another package's format.
func (a *Arena) Alloc(size int) (offset int64, bytes []byte, err error) {
	b, err := a.alloc(size)
	return b.offset, b.bytes, err
}

// Free gives back what Alloc returned.
func (a *Arena) Free(offset int64, bytes []byte) { a.release(block{offset, bytes}) }
