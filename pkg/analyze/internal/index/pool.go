package index

// A Pool keeps values for reuse, but not so many that a past burst pins memory. Nothing may point to a value that was put back.
type Pool[T any] []*T

// Get returns a value, which holds whatever its last user left in it.
func (p *Pool[T]) Get() *T {
	n := len(*p) - 1
	if n < 0 {
		return new(T)
	}
	v := (*p)[n]
	(*p)[n], *p = nil, (*p)[:n]
	return v
}

// Put takes a value back.
func (p *Pool[T]) Put(v *T) {
	const limit = 1024
	if len(*p) < limit {
		*p = append(*p, v)
	}
}
