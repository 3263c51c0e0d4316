package locate

import "math"

// A Sample is some trials, and how many of them failed. Its methods give evidence as the logarithm of a
// binomial likelihood ratio: chance gives a value of x or more at most about once in e^x times.
type Sample struct{ Bad, Trials float64 }

// Rate returns the share that failed.
func (s Sample) Rate() float64 {
	if s.Trials <= 0 {
		return 0
	}
	return min(1, max(0, s.Bad/s.Trials))
}

// Excess returns the evidence that the sample fails at more than some rate.
func (s Sample) Excess(rate float64) float64 {
	if s.Rate() <= rate {
		return 0
	}
	return s.fit(s.Rate()) - s.fit(rate)
}

// Over returns the evidence that the sample fails at a higher rate than another.
func (s Sample) Over(o Sample) float64 {
	if s.Rate() <= o.Rate() {
		return 0
	}
	both := s.Plus(o)
	return s.fit(s.Rate()) + o.fit(o.Rate()) - both.fit(both.Rate())
}

// StandsOut is [Sample.Over], if the difference is also large enough to matter.
func (s Sample) StandsOut(o Sample) float64 {
	if s.Rate() < standsOut*o.Rate() {
		return 0
	}
	return s.Over(o)
}

// fit returns the log-likelihood of a rate.
func (s Sample) fit(rate float64) float64 {
	const tiny = 1e-12
	return s.Bad*math.Log(max(rate, tiny)) + (s.Trials-s.Bad)*math.Log(max(1-rate, tiny))
}

func (s *Sample) add(trials, bad float64) { s.Bad, s.Trials = s.Bad+trials*bad, s.Trials+trials }

// Plus returns both samples as one.
func (s Sample) Plus(o Sample) Sample { return Sample{s.Bad + o.Bad, s.Trials + o.Trials} }

func (s Sample) minus(o Sample) Sample { return Sample{max(0, s.Bad-o.Bad), max(0, s.Trials-o.Trials)} }
