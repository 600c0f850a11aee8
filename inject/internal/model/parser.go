package model

// An eventParser fills in an event as its tokens arrive. Off the paths of eventSpot
// it only counts brackets, so that no size or depth of output can hide the usage.
// It does not check the provider's grammar.
type eventParser struct {
	lexer
	event event

	path    []frame // the open objects and arrays that are spots
	at      *spot   // where the next value is, or nil if nowhere of interest
	wantKey bool
	skipped int // how many more are open, within path
}

type frame struct {
	spot   *spot
	object bool
}

// reset gets ready for the next event.
func (p *eventParser) reset() {
	p.lexer.reset()
	p.event, p.path, p.at, p.wantKey, p.skipped = event{}, p.path[:0], nil, false, 0
}

// parse reports whether it reached the end of an event before that of the input.
func (p *eventParser) parse() bool {
	for {
		switch t := p.next(); {
		case t == starved:
			return false
		case p.skipped > 0:
			p.skip(t)
		case t == '{', t == '[':
			p.enter(t == '{')
		case len(p.path) == 0: // not in an event
		case t == '}', t == ']':
			if p.leave(); len(p.path) == 0 {
				return true
			}
		case t == ',':
			p.expectNext()
		case t == quoted, t == word:
			p.scalar(t)
		}
	}
}

func (p *eventParser) skip(t token) {
	switch {
	case t == '{', t == '[':
		p.skipped++
	case t == '}', t == ']':
		p.skipped--
	case t == quoted && p.inOutput():
		p.event.generated += int64(p.size)
	}
}

func (p *eventParser) enter(object bool) {
	if len(p.path) == 0 {
		p.at = eventSpot
	}
	if p.at == nil || object && p.at.members == nil || !object && p.at.items == nil {
		p.skipped = 1
		return
	}
	p.path = append(p.path, frame{p.at, object})
	p.expectNext()
}

func (p *eventParser) leave() {
	left := p.path[len(p.path)-1]
	p.path, p.at, p.wantKey = p.path[:len(p.path)-1], nil, false
	if left.spot.closed != nil {
		left.spot.closed(&p.event)
	}
}

func (p *eventParser) expectNext() {
	in := p.path[len(p.path)-1]
	if p.at, p.wantKey = nil, in.object; !in.object {
		p.at = in.spot.items
	}
}

func (p *eventParser) scalar(t token) {
	switch {
	case p.wantKey:
		p.at, p.wantKey = p.path[len(p.path)-1].spot.members[string(p.text)], false
	case p.at == nil:
	case t == quoted && p.at.output:
		p.event.generated += int64(p.size)
	case t == quoted && p.at.text != nil:
		p.at.text(&p.event, &p.lexer)
	case t == word && p.at.word != nil:
		p.at.word(&p.event, &p.lexer)
	}
}

func (p *eventParser) inOutput() bool { return p.at != nil && p.at.output }

// generatedSoFar returns the bytes of output in an event that has not ended.
func (p *eventParser) generatedSoFar() int64 {
	if p.open == quoted && p.inOutput() {
		return p.event.generated + int64(p.size)
	}
	return p.event.generated
}
