package mask

import "io"

// basicValue starts a JSON string that is an Authorization header for Basic authentication.
const basicValue = `"Basic `

// BasicValues returns a reader that masks every JSON string in src which holds a password for Basic
// authentication, whatever that password is. It delays no byte.
func BasicValues(src io.Reader) io.Reader { return &basicReader{src: src} }

type basicReader struct {
	src     io.Reader
	matched int // bytes of basicValue
}

func (r *basicReader) Read(p []byte) (int, error) {
	n, err := r.src.Read(p)
	for i, b := range p[:n] {
		switch {
		case b == basicValue[0]:
			r.matched = 1
		case r.matched == len(basicValue):
			p[i] = fillers[0]
		case b == basicValue[r.matched]:
			r.matched++
		default:
			r.matched = 0
		}
	}
	return n, err
}
