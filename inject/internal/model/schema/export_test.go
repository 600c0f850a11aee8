package schema

// The tests are in another package, because they import the providers' schemas.
var (
	ErrSyntax       = errSyntax
	ErrNotObject    = errNotObject
	ErrTrailingData = errTrailingData
	ErrDuplicateKey = errDuplicateKey
	ErrLookalikeKey = errLookalikeKey
	ErrWrongType    = errWrongType
	ErrMisplaced    = errMisplaced
	ErrToolType     = errToolType
	ErrUnprintable  = errUnprintable
)
