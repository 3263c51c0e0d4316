package analyze

// TicketEveryCall makes each label seem shared, so that no call goes without tickets.
func (a *Analyzer) TicketEveryCall() {
	for i := range a.labels {
		a.labels[i].calls, a.labels[i].searched = 1, true
	}
}
