package baselines

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const modulePrefix = "github.com/sandstile/sandstile/"

var publicPackages = []string{"allowlist", "inject", "filter", "filter/evict", "metrics"}

func TestGoAPIMatchesBaseline(t *testing.T) {
	loaded := loadPackages(t, publicPackages)
	var lines []string
	for _, name := range publicPackages {
		for _, line := range describePackage(loaded[modulePrefix+name]) {
			lines = append(lines, "pkg "+name+", "+line)
		}
	}
	assert.MatchesBaseline(t, "go-api.txt", lines)
}

// The baseline reports a break when one of its lines is missing, so every incompatible change
// must take a line away, and a compatible change must not.
func TestOnlyIncompatibleChangesRemoveALine(t *testing.T) {
	for _, test := range []struct {
		before, after string
		breaks        bool
	}{
		{"func F()", "func f()", true},
		{"func F(int)", "func F(int64)", true},
		{"func F([]int)", "func F(...int)", true},
		{"func F() int", "func F() (int, error)", true},
		{"func F[T any](T) {}", "func F[T comparable](T) {}", true},
		{"const C = 1", "const C = 2", true},
		{"const C = 1", "const C int = 1", true},
		{"var V = 1", `var V = ""`, true},
		{"type T int", "type T string", true},
		{"type T struct{ A, B int }", "type T struct{ A int }", true},
		{"type T struct{ A int }", "type T struct{ A int; b []int }", true}, // == stops compiling
		{"type T struct{ u }; type u struct{ A int }", "type T struct{ u }; type u struct{}", true},
		{"type T int; func (T) M()", "type T int; func (*T) M()", true},
		{"type T = u; type u int; func (u) M()", "type T = u; type u int", true},
		{"type I interface{ A() }", "type I interface{ A(); B() }", true},
		{"type I interface{ A() }", "type I interface{ A(); b() }", true},

		{"func F(a int, f func(b int))", "func F(c int, f func(d int)); func G()", false},
		{"type T struct{ A int }", "type T struct{ A, B, c int }; func (T) M()", false},
		{"type T struct{ A int }", "type T = u; type u struct{ A int }", false},
	} {
		before, after := describeSource(t, test.before), describeSource(t, test.after)
		removed := slices.DeleteFunc(before, func(line string) bool { return slices.Contains(after, line) })
		if breaks := len(removed) > 0; breaks != test.breaks {
			t.Errorf("changing %q to %q removes %q, want a break: %t", test.before, test.after, removed, test.breaks)
		}
	}
}

func describeSource(t *testing.T, declarations string) []string {
	fset := token.NewFileSet()
	file := assert.Must(parser.ParseFile(fset, "", "package p; "+declarations, 0))(t)
	config := types.Config{IgnoreFuncBodies: true}
	return describePackage(assert.Must(config.Check("p", fset, []*ast.File{file}, nil))(t))
}

// packageSet holds type-checked packages by import path. It is a [types.Importer].
type packageSet map[string]*types.Package

func (s packageSet) Import(path string) (*types.Package, error) {
	// The standard library has its own copies of a few modules under vendor.
	for _, candidate := range []string{path, "vendor/" + path} {
		if pkg := s[candidate]; pkg != nil {
			return pkg, nil
		}
	}
	return nil, fmt.Errorf("%s has not been loaded", path)
}

// loadPackages type-checks the declarations of the named packages and of their dependencies. It
// compiles nothing, and it reads the files for linux/amd64 on every machine.
func loadPackages(t *testing.T, names []string) packageSet {
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "-json=ImportPath,Dir,GoFiles")
	for _, name := range names {
		list.Args = append(list.Args, modulePrefix+name)
	}
	list.Env = append(os.Environ(), "GOOS=linux", "GOARCH=amd64", "CGO_ENABLED=0")
	list.Stderr = t.Output()
	decoder := json.NewDecoder(bytes.NewReader(assert.Must(list.Output())(t)))

	fset := token.NewFileSet()
	loaded := packageSet{"unsafe": types.Unsafe}
	config := types.Config{Importer: loaded, IgnoreFuncBodies: true, Sizes: types.SizesFor("gc", "amd64")}
	for decoder.More() { // go list prints each package after its dependencies.
		var listed struct {
			ImportPath, Dir string
			GoFiles         []string
		}
		assert.NoError(t, decoder.Decode(&listed))
		if listed.ImportPath == "unsafe" {
			continue
		}
		// Reading the directory makes go test discard its cached result when a file is added.
		assert.Must(os.ReadDir(listed.Dir))(t)
		var files []*ast.File
		for _, name := range listed.GoFiles {
			files = append(files, assert.Must(parser.ParseFile(fset, filepath.Join(listed.Dir, name), nil, parser.SkipObjectResolution))(t))
		}
		loaded[listed.ImportPath] = assert.Must(config.Check(listed.ImportPath, fset, files, nil))(t)
	}
	return loaded
}

// A describer collects the lines for one package, in the manner of Go's own api/go1.txt.
type describer struct {
	pkg   *types.Package
	lines []string
}

// describePackage returns a line for each exported constant, variable, function, type, field and method.
func describePackage(pkg *types.Package) []string {
	d := &describer{pkg: pkg}
	for _, name := range pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			d.addf("const %s %s = %s", name, d.typeString(object.Type()), object.Val().ExactString())
		case *types.Var:
			d.addf("var %s %s", name, d.typeString(object.Type()))
		case *types.Func:
			d.addf("func %s%s", name, d.signature(object.Signature()))
		case *types.TypeName:
			d.addType(name, types.Unalias(object.Type()))
		}
	}
	return d.lines
}

func (d *describer) addf(format string, args ...any) {
	d.lines = append(d.lines, fmt.Sprintf(format, args...))
}

func (d *describer) addType(name string, typ types.Type) {
	if named, ok := typ.(*types.Named); ok {
		name += d.typeParameters(named.TypeParams())
	}
	switch underlying := typ.Underlying().(type) {
	case *types.Interface:
		d.addInterface(name, underlying)
		return
	case *types.Struct:
		d.addf("type %s struct", name)
		if types.Comparable(typ) {
			d.addf("type %s struct, comparable", name)
		}
		d.addFields(name, underlying)
	default:
		d.addf("type %s %s", name, d.typeString(underlying))
	}

	valueMethods := types.NewMethodSet(typ)
	for selection := range types.NewMethodSet(types.NewPointer(typ)).Methods() {
		method := selection.Obj().(*types.Func)
		if !method.Exported() {
			continue
		}
		receiver := name
		if valueMethods.Lookup(method.Pkg(), method.Name()) == nil {
			receiver = "*" + name
		}
		d.addf("method (%s) %s%s", receiver, method.Name(), d.signature(method.Signature()))
	}
}

// addInterface names all methods on the interface's own line. A new method breaks every
// implementation, so it has to change that line.
func (d *describer) addInterface(name string, iface *types.Interface) {
	var methods []string
	for method := range iface.Methods() {
		methods = append(methods, method.Name())
		if method.Exported() {
			d.addf("type %s interface, %s%s", name, method.Name(), d.signature(method.Signature()))
		}
	}
	d.addf("type %s interface { %s }", name, strings.Join(methods, ", "))
}

// addFields also adds the fields that an unexported embedded struct promotes.
func (d *describer) addFields(name string, structType *types.Struct) {
	for field := range structType.Fields() {
		switch {
		case field.Exported() && field.Embedded():
			d.addf("type %s struct, embedded %s", name, d.typeString(field.Type()))
		case field.Exported():
			d.addf("type %s struct, %s %s", name, field.Name(), d.typeString(field.Type()))
		case field.Embedded():
			typ := field.Type()
			if pointer, ok := typ.(*types.Pointer); ok {
				typ = pointer.Elem()
			}
			if embedded, ok := typ.Underlying().(*types.Struct); ok {
				d.addFields(name, embedded)
			}
		}
	}
}

// signature leaves out the names of parameters and results, which callers cannot depend on.
func (d *describer) signature(sig *types.Signature) string {
	params, results := d.typeStrings(sig.Params()), d.typeStrings(sig.Results())
	if sig.Variadic() {
		last := len(params) - 1
		params[last] = "..." + strings.TrimPrefix(params[last], "[]")
	}
	text := d.typeParameters(sig.TypeParams()) + "(" + strings.Join(params, ", ") + ")"
	switch len(results) {
	case 0:
		return text
	case 1:
		return text + " " + results[0]
	}
	return text + " (" + strings.Join(results, ", ") + ")"
}

func (d *describer) typeParameters(list *types.TypeParamList) string {
	if list.Len() == 0 {
		return ""
	}
	var params []string
	for param := range list.TypeParams() {
		params = append(params, param.Obj().Name()+" "+d.typeString(param.Constraint()))
	}
	return "[" + strings.Join(params, ", ") + "]"
}

func (d *describer) typeStrings(tuple *types.Tuple) []string {
	var texts []string
	for variable := range tuple.Variables() {
		texts = append(texts, d.typeString(variable.Type()))
	}
	return texts
}

func (d *describer) typeString(typ types.Type) string {
	if sig, ok := typ.(*types.Signature); ok {
		return "func" + d.signature(sig)
	}
	return types.TypeString(typ, func(other *types.Package) string {
		if other == d.pkg {
			return ""
		}
		return other.Name()
	})
}
