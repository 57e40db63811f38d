package report

import "slices"

// maxRemarks keeps an outage from filling a report with a line for each machine.
const maxRemarks = 20

// Remarks close a report. Each cause is in them once.
type Remarks struct {
	// Notes are optional look-ups that failed, and work left for later.
	Notes []string
	// Problems are what could not be read or done.
	Problems []error
}

// Problem adds each of the joined errors, and nothing for nil.
func (r *Remarks) Problem(err error) {
	for _, each := range Errors(err) {
		known := slices.ContainsFunc(r.Problems, func(known error) bool { return known.Error() == each.Error() })
		if !known && len(r.Problems) < maxRemarks {
			r.Problems = append(r.Problems, each)
		}
	}
}

// Note adds a note.
func (r *Remarks) Note(text string) {
	if !slices.Contains(r.Notes, text) && len(r.Notes) < maxRemarks {
		r.Notes = append(r.Notes, text)
	}
}

// NoteError is Problem, for a failure that deserves only a note.
func (r *Remarks) NoteError(err error) {
	for _, each := range Errors(err) {
		r.Note(each.Error())
	}
}
