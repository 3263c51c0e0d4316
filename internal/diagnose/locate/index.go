package locate

import "iter"

// An index lists some rows by their value in each dimension. It is filled as it is used.
type index [MaxDims]map[Value][]int32

func (x *index) of(rows []Row, dim Dim) map[Value][]int32 {
	if x[dim] == nil {
		x[dim] = map[Value][]int32{}
		for i := range rows {
			if v := rows[i].Place[dim]; v != 0 {
				x[dim][v] = append(x[dim][v], int32(i))
			}
		}
	}
	return x[dim]
}

// rows yields the positions of those that are in a slice.
func (x *index) rows(rows []Row, slice Slice) iter.Seq[int] {
	return func(yield func(int) bool) {
		if len(slice) == 0 {
			for i := range rows {
				if !yield(i) {
					return
				}
			}
			return
		}
		for _, v := range slice[0].Values {
			for _, i := range x.of(rows, slice[0].Dim)[v] {
				if slice[1:].Has(&rows[i].Place) && !yield(int(i)) {
					return
				}
			}
		}
	}
}
