package console

// A Style is a colour or a text attribute, written as the parameter of an SGR sequence (ECMA-48).
type Style string

// These are the styles that the commands use.
const (
	Normal  Style = ""
	Bold    Style = "1"
	Faint   Style = "2"
	Reverse Style = "7"
	Red     Style = "31"
	Green   Style = "32"
	Yellow  Style = "33"
	Magenta Style = "35"
	Cyan    Style = "36"
)

// A Styler applies styles to text. Its zero value leaves text as it is.
type Styler struct{ Enabled bool }

// Apply returns text in the given style.
func (s Styler) Apply(style Style, text string) string {
	if !s.Enabled || style == Normal || text == "" {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

// OutStyler returns the Styler for text that goes to Out.
func (c *Console) OutStyler() Styler { return c.styler(c.OutIsTerminal) }

// ErrStyler returns the Styler for text that goes to Err.
func (c *Console) ErrStyler() Styler { return c.styler(c.ErrIsTerminal) }

func (c *Console) styler(isTerminal bool) Styler {
	return Styler{Enabled: c.supportsANSI(isTerminal) && c.Getenv("NO_COLOR") == ""}
}
