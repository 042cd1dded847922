package store

import "slices"

// maxEndings is how far a reader of endings may fall behind the view before it has to read the log itself.
const maxEndings = 8192

// endings has the messages of the records that were not live once the view had been shown them. It keeps none until
// they are asked for.
type endings struct {
	wanted bool
	// It has all that came after this revision.
	after    uint64
	messages []Message
}

func (e *endings) add(message Message) {
	switch {
	case len(e.messages) == maxEndings:
		*e = endings{}
	case e.wanted:
		e.messages = append(e.messages, message)
	}
}

// EndedAfter returns at least the records that ended after a revision and up to another, which spares its caller the
// reading of all the others. Where the view cannot tell, the second revision is the first.
func (v *View) EndedAfter(revision uint64) (messages []Message, through uint64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	e := &v.endings
	if !e.wanted {
		*e = endings{wanted: true, after: v.position}
	}
	if revision < e.after || revision >= v.position {
		return nil, revision
	}
	messages = slices.DeleteFunc(e.messages, func(m Message) bool { return m.Revision <= revision })
	e.after, e.messages = v.position, nil
	return messages, v.position
}
