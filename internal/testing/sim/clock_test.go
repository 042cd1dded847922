package sim

import (
	"container/heap"
	"iter"
	"runtime/debug"
	"time"
)

// epoch is noon, so that skewed clocks agree on the day of the daily caps.
var epoch = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

type event struct {
	at    time.Duration
	order int
	do    func()
}

// agenda is a heap of events. Those of one instant keep the order in which they were made.
type agenda []*event

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(e any)   { *a = append(*a, e.(*event)) }

func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || (a[i].at == a[j].at && a[i].order < a[j].order)
}

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

func (w *world) after(delay time.Duration, do func()) {
	w.events++
	heap.Push(&w.agenda, &event{w.now + delay, w.events, do})
}

func (w *world) advance() {
	next := heap.Pop(&w.agenda).(*event)
	w.now = next.at
	next.do()
}

// task is a goroutine of a process. It is a coroutine, so just one runs at a time and the seed says which.
type task struct {
	*process
	name   string
	resume func() (struct{}, bool)
	yield  func(struct{}) bool
	stop   func()
	// sleeps counts its sleeps, so that the alarm of an earlier one does not end a later one.
	sleeps int
	// stepFrom is how far its view had followed the log when its step began, at stepAt.
	stepFrom uint64
	stepAt   time.Duration
}

// killed unwinds the stack of a task whose process is gone.
type killed struct{}

func (p *process) spawn(name string, body func(*task)) {
	t := &task{process: p, name: p.name + "/" + name}
	t.resume, t.stop = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if cause := recover(); cause != nil && cause != (killed{}) {
				p.fail("%s panics: %v\n%s", t.name, cause, debug.Stack())
			}
		}()
		t.yield = yield
		body(t)
	})
	p.tasks = append(p.tasks, t)
	t.wakeIn(0)
}

func (t *task) wakeIn(delay time.Duration) {
	sleep := t.sleeps
	t.after(delay, func() {
		if sleep == t.sleeps {
			t.sleeps++
			t.follow()
			t.running = t
			t.resume()
			t.running = nil
		}
	})
}

func (t *task) sleep(delay time.Duration) {
	t.wakeIn(delay)
	if !t.yield(struct{}{}) || t.dead {
		panic(killed{})
	}
}
