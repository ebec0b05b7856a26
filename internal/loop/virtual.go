package loop

import "time"

// NewVirtual returns a loop whose time moves only by Advance. Do returns once
// no task is left.
func NewVirtual() *Loop {
	l := &Loop{virtual: true}
	l.driver = virtualDriver{l}
	return l
}

type virtualDriver struct{ *Loop }

func (v virtualDriver) resume() {
	for v.Turn() || v.fireTimers() {
	}
}

// Advance moves a virtual loop's time on by d, doing all that falls due on the way.
func (l *Loop) Advance(d time.Duration) {
	l.Do(func() {
		end := l.now.Add(d)
		for {
			l.driver.resume()
			next, ok := l.nextTimer()
			if !ok || next > end {
				break
			}
			l.now = next
		}
		l.now = end
	})
}
