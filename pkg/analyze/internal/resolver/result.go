package resolver

// Result is what came of a query or a step. A greater one tells the client more.
type Result uint8

// The results.
const (
	// Unseen is no response, where the capture may have missed one. It prints as "other".
	Unseen Result = iota
	Timeout
	// Other is any other response, such as a truncated one with no records.
	Other
	Refused
	ServFail
	NXDomain
	NoData
	Answer
)

func (r Result) String() string {
	switch r {
	case Timeout:
		return "timeout"
	case Refused:
		return "refused"
	case ServFail:
		return "servfail"
	case NXDomain:
		return "nxdomain"
	case NoData:
		return "nodata"
	case Answer:
		return "answer"
	}
	return "other"
}

// Conclusive reports whether the result says that the record does, or does not, exist.
func (r Result) Conclusive() bool { return r >= NXDomain }
